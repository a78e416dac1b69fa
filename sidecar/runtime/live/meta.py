"""The meta topic: the identity of the ledger, and each version of its rules and inputs.

Workers apply the newest version here, whatever their own settings say, so a rolling restart cannot flip the rules.
"""

import logging
import uuid
from collections.abc import Callable

import msgspec
from confluent_kafka import Producer
from msgspec import Struct
from msgspec.structs import replace

from sidecar.errors import SidecarError, require_format
from sidecar.intake.privacy import Privacy
from sidecar.join.routing import CRC32, HASHES, Partitioning
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA, TopicReader, fetch_offsets
from sidecar.kafka.topic_ids import Described, describe_topics, irreplaceable_topics, replaced, require_same_topics
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.rules.rulebook import Rulebook
from sidecar.runtime.live.checkpoint import InputPosition
from sidecar.runtime.live.losses import AcceptedLoss
from sidecar.settings import Settings
from sidecar.settings.kafka import KafkaSettings
from sidecar.settings.paths import digest_of

FORMAT = 2
_log = logging.getLogger(__name__)
_OTHER_PSEUDONYMS = (
    "the ledger's case ids are stored under other privacy settings, so outcomes would miss their cases: "
    "go back to those, or set privacy.accept_key_change = true"
)


class Version(Struct, frozen=True):
    format: int
    number: int
    ledger_id: str
    """Names the keys in Redis, so that those of deleted topics are never taken for this ledger's."""
    partitions: int
    hash: str
    revision: int
    fingerprint: str
    rules: Rulebook
    topics: tuple[str, ...]
    """The users' own topics."""
    case_pseudonyms: str
    """Changes when the same case id would be stored differently."""
    own_topic_ids: dict[str, str | None] = {}
    first_seen: dict[str, Described] = {}
    """Each input topic as it was when it became an input of the ledger."""
    losses: tuple[AcceptedLoss, ...] = ()
    follows: tuple[str, ...] = ()
    """The prefixes of the ledgers that it was rebuilt from. Their native topics are its inputs too."""
    rebuild_id: str | None = None
    """It is set while that rebuild is still filling the topics."""

    @property
    def partitioning(self) -> Partitioning:
        return Partitioning(self.partitions, self.hash)

    def accepted_loss(self, position: InputPosition) -> str | None:
        """The operator's reason, if the loss at this position has been accepted."""
        wanted = (position.topic, position.partition, position.topic_id, position.offset)
        return next((a.reason for a in self.losses if (a.topic, a.partition, a.topic_id, a.offset) == wanted), None)


def native_topics(prefixes: tuple[str, ...]) -> list[str]:
    return [f"{prefix}.{name}" for prefix in prefixes for name in NATIVE_TOPICS]


class Meta:
    def __init__(self, kafka: KafkaSettings, reader: TopicReader) -> None:
        self._kafka, self._reader = kafka, reader
        self.topic = kafka.topic("meta")
        self.versions: list[Version] = []
        self.end = 0

    def refresh(self) -> None:
        """Of two proposals for the same number, the first in the topic stands."""
        for message in self._reader.read(self.topic, {0: self.end} if self.end else None, [0]):
            fields = msgspec.json.decode(message.value() or b"{}")
            require_format(f"topic {self.topic}", fields.get("format"), FORMAT)
            if fields["number"] == len(self.versions) + 1:
                self.versions.append(msgspec.convert(fields, Version))
        self.end = self._reader.ends[0]

    def propose(self, settings: Settings, follows: tuple[str, ...] = (), rebuild_id: str | None = None) -> None:
        """Make these settings the newest version, unless the ledger has had them before."""
        rules, topics = settings.rulebook(), tuple(sorted(settings.input_topics()))
        pseudonyms = Privacy(settings).case_fingerprint
        fingerprint = digest_of([rules.digest, topics, pseudonyms, settings.revision])
        inputs = [*map(self._kafka.topic, NATIVE_TOPICS), *native_topics(follows), *topics]
        found = self._refresh_and_verify(inputs)
        if self.versions and self.versions[-1].rebuild_id not in (None, rebuild_id):
            raise SidecarError(
                f"the ledger {self._kafka.prefix} is still being filled: let `sidecar rebuild` finish, or run it again"
            )
        while not any(v.fingerprint == fingerprint or v.revision > settings.revision for v in self.versions):
            last = self.versions[-1] if self.versions else None
            self._check(last)
            if last and last.case_pseudonyms != pseudonyms and not settings.privacy.accept_key_change:
                raise SidecarError(_OTHER_PSEUDONYMS)
            if absent := [topic for topic in topics if topic not in found and not (last and topic in last.topics)]:
                raise SidecarError(f"the input topic {absent[0]} does not exist, or may not be read")
            proposal = Version(
                format=FORMAT,
                number=len(self.versions) + 1,
                ledger_id=last.ledger_id if last else uuid.uuid4().hex[:12],
                partitions=self._kafka.partitions,
                hash=last.hash if last else CRC32,
                revision=settings.revision,
                fingerprint=fingerprint,
                rules=rules.after(last.rules) if last else rules,
                topics=topics,
                case_pseudonyms=pseudonyms,
                own_topic_ids=last.own_topic_ids if last else {},
                first_seen=last.first_seen if last else {},
                losses=last.losses if last else (),
                follows=last.follows if last else follows,
                rebuild_id=last.rebuild_id if last else rebuild_id,
            )
            self._write(self._with_topics(proposal, found))
            self.refresh()
        self._amend(lambda version: self._with_topics(version, found))  # Format 1 did not note them.
        self._check(self.versions[-1])
        if self.versions[-1].case_pseudonyms != pseudonyms:
            raise SidecarError(_OTHER_PSEUDONYMS + ", and raise `revision`")
        if self.versions[-1].fingerprint != fingerprint:
            _log.warning(
                "these settings have been superseded, and the newer rules apply: to go back, raise `revision`",
                extra={"rules": self.versions[-1].rules.digest, "revision": self.versions[-1].revision},
            )

    def accept(self, losses: list[AcceptedLoss]) -> None:
        self.refresh()
        self._amend(lambda version: replace(version, losses=tuple(dict.fromkeys([*version.losses, *losses]))))

    def end_rebuild(self) -> None:
        self._amend(lambda version: replace(version, rebuild_id=None))

    def verify_topics(self) -> None:
        """Raise if one of our own topics is not the one that the ledger was written to."""
        known = self.versions[-1].own_topic_ids
        require_same_topics(known, describe_topics(self._reader.admin, irreplaceable_topics(self._kafka)))

    def _refresh_and_verify(self, inputs: list[str]) -> dict[str, Described]:
        """Return what Kafka has of our own topics and these inputs."""
        admin, changelog = self._reader.admin, self._kafka.topic("changelog")
        found = describe_topics(admin, [*irreplaceable_topics(self._kafka), *inputs])
        partitions = found[changelog].partitions if changelog in found else 0
        tps = [(changelog, partition) for partition in range(partitions)]
        has_state = bool(tps) and any(fetch_offsets(admin, tps).values())
        self.refresh()  # Only now: a version is written before any state is.
        if self.versions:
            require_same_topics(self.versions[-1].own_topic_ids, found)
        elif has_state:
            raise replaced(self.topic)
        return found

    def _with_topics(self, version: Version, found: dict[str, Described]) -> Version:
        own = irreplaceable_topics(self._kafka)
        ids = {topic: one.topic_id for topic, one in found.items() if topic in own}
        inputs = {topic: one for topic, one in found.items() if topic not in own}
        return replace(version, own_topic_ids=ids | version.own_topic_ids, first_seen=inputs | version.first_seen)

    def _amend(self, change: Callable[[Version], Version]) -> None:
        """Add a version with the same rules, unless the newest already has the change."""
        while (changed := change(self.versions[-1])) != self.versions[-1]:
            self._write(replace(changed, format=FORMAT, number=changed.number + 1))
            self.refresh()

    def _check(self, version: Version | None) -> None:
        if version and (version.partitions != self._kafka.partitions or version.hash not in HASHES):
            raise SidecarError(
                f"the ledger {self._kafka.prefix} was made with kafka.partitions = {version.partitions} "
                f"and hash {version.hash}, and neither can change in place: use `sidecar rebuild --to-prefix`"
            )

    def _write(self, version: Version) -> None:
        config = {"enable.idempotence": True, "message.timeout.ms": 30_000, "logger": LIBRDKAFKA}
        producer, errors = Producer({**client_config(self._kafka), **config}), []
        value = msgspec.json.encode(version)
        producer.produce(self.topic, value, uuid.uuid4().hex, 0, on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        if errors[0]:
            raise SidecarError(f"cannot write to topic {self.topic}: {errors[0].str()}")
