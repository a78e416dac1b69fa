"""The overheads that `sidecar size` assumes, against a real Redis and a real Kvrocks."""

import random

import pytest
import redis

from sidecar.join.store import Changes, entries_of
from sidecar.join.stores.redis import RedisStore
from sidecar.join.values import layout
from sidecar.operate.size.stores import Footprint, footprint
from sidecar.rules.entities import Wait, case_key, decision_key, mature_queue
from tests.services.redis import Kvrocks, Redis

pytestmark = pytest.mark.server
DECISIONS = 12_000


def fill(server, id_characters, value_bytes, is_mature):
    """Save decisions and their cases in batches. Compressed values look random, so random bytes stand for them."""
    rng, expected = random.Random(0), Footprint()
    store = RedisStore(redis.Redis.from_url(server.url), "provenance", "0123456789abcdef", 0)
    for start in range(0, DECISIONS, 500):
        changes = Changes()
        for number in range(start, start + 500):
            name, tick = rng.randbytes(id_characters // 2).hex(), 3_600_000_000_000_000 + number * 4001
            waits = (Wait(mature_queue("cards", "fraud"), tick // 2),) if is_mature else ()
            body = rng.randbytes(round(value_bytes * rng.uniform(0.8, 1.2)))
            changes.values[decision_key("cards", name)] = layout.wrap(b"tag", body, (tick, waits))
            changes.values[case_key("cards", name)] = layout.wrap(b"tag", rng.randbytes(rng.randrange(35, 60)))
        for key, value in changes.values.items():
            changes.index += entries_of(key, value)
            expected = expected.plus(footprint(key, value))
        store.save(changes)
    return expected


SHAPES = pytest.mark.parametrize("shape", [(16, 250, False), (36, 900, True)], ids=["small", "large"])


@SHAPES
def test_redis_takes_within_a_tenth_of_what_is_planned(tmp_path, shape):
    with Redis(tmp_path) as server:
        client = redis.Redis.from_url(server.url)
        before = client.info("memory")["used_memory"]
        expected = fill(server, *shape)
        client.client_kill_filter(_type="normal", skipme=True)  # A client's buffers are no part of the state.
        assert client.info("memory")["used_memory"] - before == pytest.approx(expected.redis, rel=0.1)


@SHAPES
def test_kvrocks_takes_within_a_tenth_of_what_is_planned(tmp_path, shape):
    with Kvrocks(tmp_path) as server:
        expected = fill(server, *shape)
        server.compact()
        server.stop()  # Obsolete files are deleted in the background.
        assert sum(file.stat().st_size for file in server.data.glob("*.sst")) == pytest.approx(
            expected.kvrocks, rel=0.1
        )
