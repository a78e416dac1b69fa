"""Lookups on two workers, with real Kafka and Redis."""

from datetime import UTC, datetime

import pytest

from sidecar.join.routing import Partitioning
from sidecar.join.stores import redis
from sidecar.operate.lookup.finder import StateFinder
from sidecar.rules.entities import decision_key
from sidecar.runtime.http.lookups import Code, NoAnswer
from tests.operate.lookup.test_finder import SETTINGS
from tests.runtime.http.sidecars import call, decision, outcome
from tests.services import wait_for

NAMES = [f"d{n}" for n in range(6)]
ENVIRONMENT = {"SIDECAR_HTTP__LOOKUP_TOKEN": "reader", "SIDECAR_HTTP__TIMEOUT_S": "4"}


def answer(worker, rest):
    """A rebalance may leave the copy behind for a moment, and a client then tries again."""

    def answered():
        found = call(worker.port, f"/v1/{rest}", None, {"Authorization": "Bearer reader"})
        return found.status not in (429, 503) and found

    return wait_for(answered, 90, "an answer")


def test_either_worker_answers_for_every_partition_and_none_from_an_old_copy(deploy, prefix):
    assert {Partitioning(2).owner(decision_key("support", name)) for name in NAMES} == {0, 1}
    with deploy(SETTINGS, environment=ENVIRONMENT) as sidecar:
        workers = [sidecar.start_worker(), sidecar.start_worker()]
        for record in (*(decision(name, case_id="c") for name in NAMES), outcome(case_id="c")):
            sidecar.send(record)
        sidecar.catch_up()
        written = [label | {"recorded_time": None} for _, label in sorted(sidecar.labels().items())]
        for worker in workers:
            alone = [answer(worker, f"decisions/support/{name}").body for name in NAMES]
            for found in (alone, answer(worker, "cases/support/c").body["decisions"]):
                assert [one["labels"][0]["label"] | {"recorded_time": None} for one in found] == written

        client = redis.reach(sidecar.settings.redis)
        pattern = f"{prefix}:*"
        with client.pipeline() as together:
            keys = list(client.scan_iter(pattern))
            for key in keys:
                together.dump(key)
            old_copy = dict(zip(keys, together.execute(), strict=True))
        sidecar.send(
            {"type": "erasure", "path": "support", "case_id": "c", "event_time": datetime.now(UTC).isoformat()}
        )
        sidecar.catch_up()
        assert [answer(worker, "decisions/support/d0").status for worker in workers] == [410, 410]
        assert not any("d0" in line.split('"') for worker in workers for line in worker.log.read_text().splitlines())

        for worker in workers:  # They would mend the copy at once.
            worker.kill()
        finder = StateFinder(sidecar.settings)
        for copy in (old_copy, {}):
            client.delete(*keys)
            for key, value in copy.items():
                client.restore(key, 0, value)
            with pytest.raises(NoAnswer, match="Redis is behind") as raised:
                finder.decision("support", "d0")
            assert raised.value.code == Code.UNAVAILABLE
