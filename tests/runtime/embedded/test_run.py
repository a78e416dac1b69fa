"""`sidecar run` with no Kafka, as a process."""

import http.client
import itertools
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.operate import submit
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar, call, decision
from tests.services import wait_for

pytestmark = pytest.mark.server

SETTINGS = blocks("docs/how-to/embedded.md", "toml")[0]


def test_nothing_acknowledged_is_lost_or_repeated_by_kill_9(tmp_path):
    sidecar, acknowledged, numbers = Sidecar(tmp_path, SETTINGS), [], itertools.count()

    def post_until_it_dies():
        try:
            while True:
                names = [f"d{next(numbers)}" for _ in range(20)]
                assert sidecar.post([decision(name) for name in names]).status == 200
                acknowledged.extend(names)
        except (OSError, http.client.HTTPException):
            return

    for goal in (500, 1000, 1500):
        with ThreadPoolExecutor(4) as pool, sidecar:
            posters = [pool.submit(post_until_it_dies) for _ in range(4)]
            wait_for(lambda goal=goal: len(acknowledged) > goal, 60, "traffic")
        assert [poster.result() for poster in posters] == [None] * 4
    with sidecar:
        metrics = call(sidecar.port, "/metrics").body
        assert sidecar.stop() == 0
    names = [json.loads(line)["decision_id"] for line in (tmp_path / "ledger/labels.jsonl").read_text().splitlines()]
    assert len(names) == len(set(names)) and set(names) >= set(acknowledged)
    assert f'provenance_open_decisions{{path="support"}} {len(names)}.0' in metrics


def test_a_disk_that_takes_no_more_stops_it_with_the_cause_and_acknowledges_nothing(tmp_path):
    with Sidecar(tmp_path, SETTINGS) as sidecar:
        assert sidecar.post(decision("kept")).status == 200
        resource.prlimit(sidecar.pid, resource.RLIMIT_FSIZE, (500_000, 500_000))
        assert sidecar.post([decision(f"d{n}") for n in range(2000)]).status == 503
        wait_for(lambda: not sidecar.running, 30, "the exit")
        assert sidecar.stop() == 2
        assert "embedded.folder" in sidecar.log.read_text() and "Traceback" not in sidecar.log.read_text()
        sidecar.start()
        assert sidecar.post(decision("after")).status == 200
        assert list(sidecar.labels()) == ["kept", "after"]


def test_bad_records_reach_quarantine_and_an_operator_can_resolve_them(tmp_path):
    with Sidecar(tmp_path, SETTINGS, SIDECAR_HTTP__TOKEN="s3cret") as sidecar:
        for _ in range(2):
            sidecar.post(b"{broken", Authorization="Bearer s3cret")
        first, second = sidecar.records("quarantine")
        assert (first["record"], first["origin"]["topic"]) == ("{broken", "http:/v1/records")
        assert first["quarantine_id"] != second["quarantine_id"]
        assert sidecar.post([], "/v1/control").status == 401
        resolution = {"type": "resolution", "entry": first, "event_time": first["recorded_time"]}
        again = json.dumps(decision("d1"), indent=2).encode()
        submit.submit(parse_settings(SETTINGS, sidecar.environment), [resolution, again])
        last = sidecar.records("quarantine")[-1]
        assert (last["quarantine_id"], last["status"]) == (first["quarantine_id"], "resolved")
        assert list(sidecar.labels()) == ["d1"]
