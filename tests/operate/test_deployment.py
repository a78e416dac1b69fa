"""Waiting for a running sidecar."""

from datetime import datetime, timedelta

from sidecar.operate import deployment
from tests.live import Deployment
from tests.runtime.live.test_live import QUICK, now


class AnHourBehind(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - timedelta(hours=1)


def test_a_command_on_a_slow_clock_waits_for_what_it_has_submitted(tmp_path, kafka, redis_server, prefix, monkeypatch):
    with Deployment(tmp_path, QUICK, kafka.bootstrap, redis_server.url, prefix, 1) as live:
        worker = live.start_worker()
        live.catch_up()
        assert worker.stop() == 0
        monkeypatch.setattr(deployment, "datetime", AnHourBehind)
        running = deployment.Deployment.running(live.settings)
        running.submit([now("decision", decision_id="d", selected="a")])
        assert not running.catches_up(0)
        live.start_worker()
        assert running.catches_up(120) and len(live.labels()) == 1
