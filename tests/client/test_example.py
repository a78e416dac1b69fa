"""examples/serving, as its README runs it."""

import os
import sys

import pytest

from tests.runtime.http.sidecars import ROOT, Sidecar, call
from tests.services import Server, free_port, wait_for

EXAMPLE = ROOT / "examples/serving"


@pytest.mark.server
def test_a_routed_ticket_becomes_a_training_label(tmp_path):
    port = free_port()

    def listening():
        try:
            return call(port, "/unknown", {}).status == 400
        except OSError:
            return False

    with Sidecar(tmp_path, (EXAMPLE / "sidecar.toml").read_text().replace('"1m"', '"5s"')) as sidecar:
        assert sidecar.cli("policy", "publish", EXAMPLE / "policy.json", "--config", "sidecar.toml").returncode == 0
        environment = os.environ | {"PORT": str(port), "PROVENANCE_URL": sidecar.url}
        with Server(tmp_path / "model", [sys.executable, EXAMPLE / "server.py"], listening, environment) as model:
            routed = call(port, "/route", {"ticket": "t-1", "features": {"words": 40, "reopened": 0}}).body
            call(port, "/assign", {"decision_id": routed["decision_id"], "queue": "specialist", "agent": "a-7"})
            call(port, "/close", {"ticket": "t-1", "specialist_needed": True})
            assert (routed["queue"], model.stop()) == ("general_queue", 0)
        [label] = wait_for(lambda: sidecar.records("training"), 60, "the label to mature")
    assert (label["value"], label["observation_state"], label["overridden"]) == (1, "exposed", True)
