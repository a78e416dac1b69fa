"""Copies a rebuilt folder to its topics: the streams, and the state split among the partitions.

The messages always come in the same order, are committed in that order, and none can be compacted away, since no key
of a compacted topic comes twice. So the number that a topic holds says where an interrupted copy goes on.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
from confluent_kafka import KafkaException, Producer
from msgspec.structs import replace
from tqdm import tqdm
from xxhash import xxh3_64_intdigest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Unavailable
from sidecar.join.batch import Progress
from sidecar.join.routing import Partitioning
from sidecar.join.stores import sqlite
from sidecar.join.values.reader import ValueReader
from sidecar.kafka.connection import client_config
from sidecar.kafka.producing import compression_config, explaining_refused_codec
from sidecar.kafka.reading import LIBRDKAFKA, TopicReader
from sidecar.ledger import Ledger
from sidecar.ledger.codec import LedgerCodec
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.operate.rebuild.inventory import close_scratch, scratch_database
from sidecar.rules import parts
from sidecar.rules.entities import CASE, DECISION, DecisionState, decision_key, names_in
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING, QuarantineEntry, to_json
from sidecar.rules.rulebook import Rulebook
from sidecar.runtime.live import checkpoint
from sidecar.runtime.live.chunks import Watermarks
from sidecar.runtime.replay.join import STATE
from sidecar.settings import Settings

_Message = tuple[int, bytes, bytes]
"""Its partition, key and value."""
_TIMEOUT_S = 60
_TRANSACTION_BYTES = 8 << 20
_ON_EVERY_PARTITION = ("erased_cases",)


def copy_ledger(
    settings: Settings,
    partitioning: Partitioning,
    reader: TopicReader,
    folder: Path,
    scratch: Path,
    progress: Progress,
    inputs: list[checkpoint.InputPosition],
) -> None:
    kafka, codec = settings.kafka, LedgerCodec(settings)
    config = {
        "transactional.id": kafka.topic("join-0"),
        "linger.ms": 50,
        "message.max.bytes": 64 << 20,
        "queue.buffering.max.messages": 0,
        "logger": LIBRDKAFKA,
    }
    database = scratch_database(scratch / "training.db")
    try:
        producer = Producer({**client_config(kafka), **compression_config(kafka), **config})
        producer.init_transactions(_TIMEOUT_S)  # It aborts what an earlier run left open.
        with explaining_refused_codec(kafka), FolderLedger(folder) as ledger:
            streams = {
                JOURNAL: ((0, to_json((head.type, head.path)), line) for _, head, line in ledger.heads(JOURNAL)),
                LABELS: _labels(ledger, partitioning),
                QUARANTINE: _entries(ledger, partitioning.count),
                TRAINING: _training_rows(ledger, database, partitioning),
                "changelog": _state(settings.rulebook(), folder / STATE, progress, inputs, partitioning),
            }
            for name, messages in streams.items():
                left: Iterable[_Message] = islice(messages, sum(1 for _ in reader.read(kafka.topic(name))), None)
                if name != "changelog" and codec.avro:
                    left = ((partition, key, codec.encode(name, value)) for partition, key, value in left)
                _send(producer, kafka.topic(name), tqdm(left, f"Writing {name}", leave=False, disable=None))
    except (KafkaException, Unavailable) as error:
        cause = error.args[0].str() if isinstance(error, KafkaException) else error
        raise SidecarError(
            f"cannot write to the topics {kafka.topic('*')} ({cause}): run this again to go on"
        ) from None
    finally:
        close_scratch(database)


def _send(producer: Producer, topic: str, messages: Iterable[_Message]) -> None:
    size = 0
    for partition, key, value in messages:
        if not size:
            producer.begin_transaction()
        producer.produce(topic, value, key, partition)
        if (size := size + len(key) + len(value)) > _TRANSACTION_BYTES:
            producer.commit_transaction(_TIMEOUT_S)
            size = 0
    if size:
        producer.commit_transaction(_TIMEOUT_S)


def _labels(ledger: Ledger, partitioning: Partitioning) -> Iterator[_Message]:
    for _, head, line in ledger.heads(LABELS):
        partition = partitioning.owner(decision_key(head.path or "", head.decision_id or ""))
        yield partition, to_json((head.path, head.decision_id, head.target)), line


def _entries(ledger: Ledger, partitions: int) -> Iterator[_Message]:
    for line in ledger.lines(QUARANTINE):
        key = ledger.decode(QUARANTINE, line, QuarantineEntry).quarantine_id.encode()
        yield xxh3_64_intdigest(key) % partitions, key, line


def _training_rows(ledger: Ledger, database: sqlite3.Connection, partitioning: Partitioning) -> Iterator[_Message]:
    """Only the rows that stand, so a consumer is never sent one that was later corrected or retracted."""
    database.execute("CREATE TABLE last (key PRIMARY KEY, number) WITHOUT ROWID")
    rows = (
        (to_json((h.path, h.decision_id, h.target)), None if h.retracted else at) for at, h, _ in ledger.heads(TRAINING)
    )
    database.executemany("REPLACE INTO last VALUES (?, ?)", rows)
    lines = ledger.heads(TRAINING)
    for key, number in database.execute("SELECT key, number FROM last WHERE number NOT NULL ORDER BY number"):
        head, line = next((head, line) for at, head, line in lines if at == number)
        yield partitioning.owner(decision_key(head.path or "", head.decision_id or "")), key, line


def _state(
    rules: Rulebook, file: Path, progress: Progress, inputs: list[checkpoint.InputPosition], partitioning: Partitioning
) -> Iterator[_Message]:
    """A decision or a case goes to its own partition, and everything else to all. The checkpoints come last."""
    partitions = partitioning.count
    entries, levels = Counter[int](), [Counter[tuple[str, ...]]() for _ in range(partitions)]
    unpack = ValueReader(partial(sqlite.peek, file)).unpack
    for key, value in sqlite.everything(file):
        owner = partitioning.owner(key)
        for partition in [owner] if key[0] in (DECISION, CASE) else range(partitions):
            entries[partition] += 1
            yield partition, key, value
        if key[0] == DECISION and owner:
            levels[owner].update(_gauges_of(rules, key, unpack(key, value)))
    for gauge, total in progress.levels:
        if gauge == _ON_EVERY_PARTITION:
            for own in levels:
                own[gauge] = int(total)
        else:
            levels[0][gauge] = int(total) - sum(own[gauge] for own in levels[1:])
    for partition in range(partitions):
        at = checkpoint.decode_checkpoint(None, partitions)
        at.version, at.inputs, at.watermarks = 1, inputs, Watermarks(input=progress.tick)
        at.progress = replace(progress, entries=entries[partition], levels=list(levels[partition].items()))
        yield partition, checkpoint.KEY, msgspec.msgpack.encode(at)


def _gauges_of(rules: Rulebook, key: bytes, state: DecisionState) -> Iterator[tuple[str, ...]]:
    """Those that count this decision, and that its partition will take it off again."""
    path = names_in(key)[0]
    if state.membership:
        yield "open_decisions", path
        yield from (("awaiting", path, part) for part in parts.names(state.awaited_parts))
        for target, last in zip(rules.paths[path].window_versions[-1], state.labels, strict=False):
            if last.revision:
                yield "labels", path, target, last.observation_state, "traceable" if last.traceable else "untraceable"
