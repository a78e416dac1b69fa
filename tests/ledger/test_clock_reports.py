from datetime import UTC, datetime

import msgspec

from sidecar.kafka import topics
from sidecar.ledger.clock_reports import ClockReport
from tests.runtime.live.test_live import QUICK


def test_a_partition_that_last_reported_long_ago_still_sets_the_clock(deploy):
    live = deploy(QUICK)
    topics.ensure_topics(live.admin, live.kafka, [t for t in topics.own_topics(live.kafka) if "clock" in t.name])
    for partition, day in [(0, 1), *[(1, 2)] * 1500]:
        time = datetime(2026, 3, day, tzinfo=UTC)
        live.send(msgspec.json.encode(ClockReport(partition, 2, time, time, "", [], 0, 0)), "clock", key=str(partition))
    live.flush()
    assert live.clock() == datetime(2026, 3, 1, tzinfo=UTC)
