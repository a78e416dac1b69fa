"""Looks at the state of a running sidecar, and changes nothing."""

from collections.abc import Iterable

from sidecar.errors import SidecarError
from sidecar.join.stores import redis
from sidecar.join.values.reader import ValueReader
from sidecar.kafka import topics
from sidecar.kafka.reading import TopicReader
from sidecar.rules.entities import DecisionState, decision_key
from sidecar.runtime.live.meta import Meta
from sidecar.settings import Settings


def peek_decisions(settings: Settings, names: Iterable[tuple[str, str]]) -> dict[tuple[str, str], DecisionState]:
    """The state of each of these paths and decision ids that has one."""
    with TopicReader(settings.kafka, topics.connect(settings.kafka)) as reader:
        meta = Meta(settings.kafka, reader)
        meta.refresh()
    if not meta.versions:
        return {}
    version, found = meta.versions[-1], {}
    try:
        with redis.reach(settings.redis) as client:
            prefix = settings.kafka.prefix
            stores = [redis.RedisStore(client, prefix, version.ledger_id, n) for n in range(version.partitions)]
            readers = list(map(_reader_of, stores))
            for name in names:
                key = decision_key(*name)
                partition = version.partitioning.owner(key)
                if value := stores[partition].peek(key):
                    found[name] = readers[partition].unpack(key, value)
    except redis.ERRORS as error:
        raise SidecarError(f"cannot read the state in Redis: {error}") from None
    return found


def _reader_of(store: redis.RedisStore) -> ValueReader:
    return ValueReader(lambda keys: list(map(store.peek, keys)))
