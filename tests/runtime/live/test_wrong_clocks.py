"""Producers and workers whose clocks are wrong."""

import json
import re
from datetime import UTC, datetime, timedelta

from confluent_kafka.admin import NewTopic

from tests.runtime.live.test_live import QUICK, now
from tests.services import wait_for

MAPPED = """
[paths.p]
requires = []
link_wait = "1s"
[paths.p.targets.t]
window = "2s"
grace = "1s"
sources.s = { kind = "exposed", silence = 0, silence_means = "all is reported", max_pause = "1h" }
[inputs.theirs]
topic = "%s"
"""


def test_a_backlog_stamped_ahead_on_a_users_topic_is_read_whole_before_any_silence_is(deploy, prefix):
    topic, start = f"{prefix}-theirs", datetime.now(UTC) - timedelta(seconds=60)
    with deploy(MAPPED % topic) as live:
        live.create_inputs()
        live.admin.create_topics([NewTopic(topic, 1)])[topic].result()
        for number in range(3000):
            live.send(now("decision", decision_id=number, selected="a", event_time=start.isoformat()), recorded=start)
            outcome = now("outcome", decision_id=number, target="t", source="s", value=1, event_time=start.isoformat())
            live.producer.produce(topic, json.dumps(outcome), timestamp=int(1000 * (start.timestamp() + 30)))
        alive = start + timedelta(seconds=4)
        live.send(now("heartbeat", source="s", event_time=alive.isoformat()), recorded=alive)
        live.flush()
        live.start_worker()
        live.catch_up()
        assert [record["value"] for record in live.records("training")] == [1] * 3000


def test_a_worker_whose_clock_is_fast_moves_no_clock_and_says_so(deploy, tmp_path):
    (tmp_path / "fast.py").write_text(
        "import os, time\n"
        "from sidecar.cli import main\n"
        "def time_ns(real=time.time_ns):\n"
        f"    return real() + 3000 * 10**9 * os.path.exists({str(tmp_path / 'fast')!r})\n"
        "time.time_ns, time.time = time_ns, lambda: time_ns() / 1e9\n"
        "main()\n"
    )
    with deploy(QUICK.replace('window = "1s"', 'window = "10m"')) as live:
        worker = live.new_worker([str(tmp_path / "fast.py")]).start()
        live.send(now("decision", decision_id="d", selected="a"))
        live.catch_up()
        (tmp_path / "fast").touch()
        said = re.compile("its clock is 3,00[01] s ahead of the Kafka broker's").search  # An answer may take 1 s.
        wait_for(lambda: said(worker.get("/readyz")[1]), 60, "the probe to name the clock")
        wait_for(lambda: said(live.command("status").stdout), 60, "status to name the clock")
        assert said(worker.log.read_text())
        assert live.clock() < datetime.now(UTC)
        (tmp_path / "fast").unlink()
        live.catch_up()
        assert [label["observation_state"] for label in live.records("labels")] == ["immature"]
