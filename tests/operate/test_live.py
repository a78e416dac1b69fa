"""An afternoon on call, on real Kafka and Redis."""

import time

import pytest

from sidecar.client import Client
from sidecar.errors import SidecarError
from sidecar.rules.ledger import to_json
from tests.live import Deployment
from tests.operate.commands import Commands
from tests.operate.running import command_in, day, settings
from tests.rules.desk import settings_text
from tests.runtime.replay.files import decision, outcome
from tests.services import wait_for

BEFORE = settings_text('requires = ["action"]\naction_wait = "1h"')
AFTER = BEFORE + settings_text("requires = []", 'grace = "0s"', window="1s", name="sales")


def test_status_explain_list_and_redrive(tmp_path, kafka, redis_server, prefix):
    with Deployment(tmp_path, BEFORE, kafka.bootstrap, redis_server.url, prefix) as live:
        sidecar = Commands(live.config, environment=live.environment)
        live.create_inputs()
        worker = live.start_worker()
        past = time.time() - 60
        for record in (decision("d1", past), decision("s1", past, path="sales"), outcome("s1", past, path="sales")):
            live.send(record)
        live.send(b"garbage", "outcomes")
        live.catch_up()

        status = sidecar.json("status")
        assert (status["same_rules"], status["open_decisions"]) == (True, 1)
        assert {one["topic"]: one["partitions"] for one in status["inputs"]}[f"{prefix}.outcomes"] == 2
        waiting = sidecar.json("explain", "d1")
        assert (waiting["labels"], waiting["timeline"][0]["kind"]) == ([], "decision")
        assert waiting["waits_for"][0].startswith("its action")
        assert sidecar.open_reasons() == {"unknown_path": 2, "undecodable": 1}

        live.configure(AFTER)
        with pytest.raises(SidecarError, match="not running these settings"):
            sidecar.invoke("quarantine", "redrive")
        worker.stop()
        worker = live.start_worker()
        live.catch_up()
        assert sidecar.json("quarantine", "redrive", "--reason", "unknown_path")["resolved"] == 2
        assert sidecar.open_reasons() == {"undecodable": 1}
        assert [(label["decision_id"], label["value"]) for label in live.records("training")] == [("s1", 1)]
        assert "needed is exposed, with the value 1" in sidecar.text("explain", "s1")
        assert worker.metric("provenance_quarantine_resolved_total", reason="unknown_path") == 2


def test_each_gap_is_settled_by_the_step_that_explain_names(tmp_path, kafka, redis_server, prefix):
    def labels():
        return {name: label["gaps"] or label["value"] for (_, name, _), label in live.labels().items()}

    def follow(name, command):
        return sidecar.text(*command_in(sidecar.text("explain", name), command))

    with Deployment(tmp_path, settings(), kafka.bootstrap, redis_server.url, prefix) as live:
        sidecar = Commands(live.config, environment=live.environment)
        live.create_inputs()
        worker = live.start_worker()
        for record in (
            *(decision(name, day(number)) for name, number in {"no zone": 0, "junk": 0, "dropped": 4}.items()),
            outcome("no zone", day(0.5).replace(tzinfo=None), source="reopened"),
            outcome("junk", day(0.5), source="reopened", value="NA"),
        ):
            live.send(to_json(record), record["type"] + "s")
        live.flush()
        with Client("support", kafka=kafka.bootstrap, prefix=prefix, timeout=60) as feed:
            feed.outcome("dropped", target="needed", source="reopened", value=float("nan"), event_time=day(4.5))
            feed.heartbeat("reopened", since=day(0))
        live.catch_up()
        assert labels() == {"no zone": ["unusable_record"], "junk": ["unusable_record"], "dropped": ["feed_outage"]}

        live.send(to_json(outcome("dropped", day(4.5), source="reopened")), "outcomes")
        live.flush()
        assert "Mended 1 outage.\nClosed the gap feed_outage on 1 decision." in follow("dropped", "sidecar vouch")
        assert follow("junk", "sidecar quarantine dismiss").startswith("Dismissed 1 entry")

        live.configure('timezone = "UTC"\n' + settings('type = "binary"'))
        worker.stop()
        live.start_worker()
        live.catch_up()
        assert "Resolved 1" in follow("no zone", "sidecar quarantine redrive")
        assert (labels(), sidecar.open_reasons()) == ({"no zone": 1, "junk": 0, "dropped": 1}, {})
        assert {label["decision_id"] for label in live.records("labels") if label["value"] == 0} == {"junk"}
        wait_for(lambda: sidecar.json("status")["unrevised_decisions"] == 0, 60, "the sweep")
