"""The ledger on its Kafka topics, in JSON or Avro."""

import tempfile
from collections.abc import Iterator

from confluent_kafka import KafkaException, TopicCollection

from sidecar.errors import SidecarError
from sidecar.intake.reader import Unavailable
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger.base import Ledger
from sidecar.ledger.clock_reports import ledger_clock, read_reports
from sidecar.ledger.codec import LedgerCodec
from sidecar.ledger.lines import read_lines, retraction
from sidecar.settings import Settings


class TopicLedger(Ledger):
    """Each topic is fetched once, into a temporary file, so that every reading of it gives the same."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._kafka = kafka = settings.kafka
        self.name = f"topics {kafka.topic('*')}"
        self._admin = connect(kafka)
        self._codec = LedgerCodec(settings)
        self._copies: dict[str, tuple[int, int]] = {}
        # The clock comes first: whatever is read after it holds every record up to that time.
        with TopicReader(kafka, self._admin) as reader:
            reports = read_reports(reader, kafka)
        self.clock = ledger_clock(reports)
        self.unrevised_decisions = sum(report.unrevised_decisions for report in reports)

    def lines(self, stream: str) -> Iterator[bytes]:
        if stream not in self._copies:
            copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            try:
                copy.writelines(line + b"\n" for line in self.messages(stream, {}))
                copy.flush()
            except OSError as error:
                raise SidecarError(f"cannot copy {stream} to {tempfile.gettempdir()}: {error.strerror}") from None
            self._copies[stream] = copy.fileno(), copy.tell()
        return read_lines(f"topic {self._kafka.topic(stream)}", *self._copies[stream])

    def topic_id(self, stream: str) -> str:
        """The id that Kafka gave the stream's topic. A topic that is made again gets a new id, and new offsets."""
        topic = self._kafka.topic(stream)
        try:
            return str(
                self._admin.describe_topics(TopicCollection([topic]), request_timeout=10)[topic].result().topic_id
            )
        except KafkaException as error:
            raise SidecarError(f"cannot read topic {topic}: {error.args[0].str()}") from None

    def messages(self, stream: str, offsets: dict[int, int]) -> Iterator[bytes]:
        """Yield each record's JSON, starting at `offsets`, which are advanced in place. A tombstone is a retraction."""
        with TopicReader(self._kafka, self._admin) as reader:
            for message in reader.read(self._kafka.topic(stream), offsets):
                value = message.value()
                line = retraction(message.key() or b"") if value is None else self._json(value)
                offsets[message.partition() or 0] = (message.offset() or 0) + 1
                yield line
            offsets.update(reader.ends)

    def _json(self, value: bytes) -> bytes:
        try:
            return self._codec.decode(value)
        except Unavailable as error:
            raise SidecarError(f"cannot read {self.name}: {error}") from None
