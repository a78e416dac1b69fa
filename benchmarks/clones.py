"""Makes millions of open decisions cheaply, by copying the state that a real worker built for a sample.

A copy has its original's records and deadlines under other ids, and is compressed and indexed by the product's code.
"""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
import redis
from xxhash import xxh3_128_hexdigest

from benchmarks import workload
from sidecar.join.store import Changes, index_entries
from sidecar.join.stores.redis import RedisStore
from sidecar.join.values.layout import Positions, positions_of
from sidecar.join.values.reader import ValueReader
from sidecar.join.values.writer import ValueWriter
from sidecar.kafka.reading import TopicReader
from sidecar.rules.entities import case_key, decision_key
from sidecar.runtime.live.meta import Meta
from tests.live import Deployment

SETTINGS = workload.SETTINGS.replace('window = "60s"', 'window = "30d"')
_COPIES_AT_ONCE = 50
"""Of one original. Many more in a row would train the dictionaries on too few originals."""
_BATCH = 5000


class _Entity(NamedTuple):
    key: bytes
    encoded: bytes
    positions: Positions


class _Original(NamedTuple):
    decision_id: bytes
    case_id: bytes
    entities: list[_Entity]

    def ids_of(self, copy: int) -> tuple[bytes, bytes]:
        """Copy 0 is the original. The others' ids are as long as its own, so that encoded values stay valid."""
        if copy == 0:
            return self.decision_id, self.case_id
        digits = xxh3_128_hexdigest(self.decision_id, seed=copy).encode()
        return digits[: len(self.decision_id)], b"T-" + digits[2 - len(self.case_id) :]


class Sample:
    """The workload's decisions, each with its recommendation and action, and with its outcome held back."""

    def __init__(self, size: int) -> None:
        start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
        events = list(workload.events(size, start))
        self.events = [workload.policy(start - timedelta(days=1)), *(one for one in events if one[1] != "outcomes")]
        self.outcomes = [msgspec.json.decode(value) for _, topic, _, value in events if topic == "outcomes"]
        self.decisions = [msgspec.json.decode(value) for _, topic, _, value in events if topic == "decisions"]


class Cloner:
    """Make it once a worker has joined the sample and stopped."""

    def __init__(self, live: Deployment, sample: Sample, store_url: str) -> None:
        with TopicReader(live.kafka, live.admin) as reader:
            (meta := Meta(live.kafka, reader)).refresh()
        client, partitions = redis.Redis.from_url(store_url, socket_timeout=600), range(live.kafka.partitions)
        self._stores = [RedisStore(client, live.kafka.prefix, meta.versions[0].ledger_id, n) for n in partitions]
        self._live, self._outcomes, self._owner = live, sample.outcomes, meta.versions[0].partitioning.owner
        for store in self._stores:
            store.open()
        self._writers = [ValueWriter(store.get) for store in self._stores]
        self._readers = [ValueReader(store.get) for store in self._stores]
        self._originals = [self._original(one["path"], one["decision_id"], one["case_id"]) for one in sample.decisions]
        self._copies, self._random = 1, random.Random(0)

    @property
    def decisions(self) -> int:
        return self._copies * len(self._originals)

    def fill_store(self, decisions: int) -> None:
        """The changelog does not get the copies, so each partition is left at the position that it had."""
        positions = [store.open() for store in self._stores]
        for partition, changes in self._batches(decisions):
            self._stores[partition].save(changes, positions[partition])

    def fill_changelog(self, decisions: int) -> None:
        for partition, changes in self._batches(decisions):
            for key, value in changes.values.items():
                self._live.send(value, "changelog", key=key, partition=partition)
        self._live.flush()

    def send_outcomes(self, count: int) -> None:
        """Each is for a decision picked at random, and names it or its case as the workload's outcomes do."""
        rng, now = self._random, datetime.now(UTC)
        for number in rng.sample(range(self.decisions), count):
            copy, original = divmod(number, len(self._originals))
            ids = dict(zip(("decision_id", "case_id"), self._originals[original].ids_of(copy), strict=True))
            outcome = rng.choice(self._outcomes)
            (named,) = ids.keys() & outcome.keys()
            fresh = {named: ids[named].decode(), "event_id": f"{rng.getrandbits(64):016x}", "event_time": now}
            self._live.send(msgspec.json.encode(outcome | fresh), "outcomes", key=ids[named])
        self._live.flush()

    def _original(self, path: str, decision_id: str, case_id: str) -> _Original:
        entities = []
        for key in decision_key(path, decision_id), case_key(path, case_id):
            partition = self._owner(key)
            (value,) = self._stores[partition].get([key])
            entities.append(_Entity(key, self._readers[partition].expand(key, value), positions_of(key, value)))
        return _Original(decision_id.encode(), case_id.encode(), entities)

    def _batches(self, decisions: int) -> Iterator[tuple[int, Changes]]:
        pending: list[list[_Entity]] = [[] for _ in self._stores]
        for entity in self._new_entities(decisions):
            partition = self._owner(entity.key)
            pending[partition].append(entity)
            if len(pending[partition]) == _BATCH:
                yield partition, self._changes(partition, pending[partition])
                pending[partition] = []
        for partition, entities in enumerate(pending):
            yield partition, self._changes(partition, entities)

    def _changes(self, partition: int, entities: list[_Entity]) -> Changes:
        index = [entry for key, _, positions in entities for entry in index_entries(key, *positions)]
        return Changes(self._writers[partition].pack(entities), index=index)

    def _new_entities(self, decisions: int) -> Iterator[_Entity]:
        while self.decisions < decisions:
            copies = range(self._copies, min(self._copies + _COPIES_AT_ONCE, -(-decisions // len(self._originals))))
            for original in self._originals:
                old_decision, old_case, entities = original
                for decision_id, case_id in map(original.ids_of, copies):
                    for key, encoded, positions in entities:
                        yield _Entity(
                            key.replace(old_decision, decision_id).replace(old_case, case_id),
                            encoded.replace(old_decision, decision_id).replace(old_case, case_id),
                            positions,
                        )
            self._copies = copies.stop
