import gzip
import json
import os
import random
import time

import pytest

from sidecar.settings import parse_settings
from tests.intake.reading import read, read_saved, records, refusal
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar, call
from tests.services import Server, free_port, wait_for
from tests.services.tools import tool
from tests.services.web import answers

PAGE = "docs/how-to/integrations/opa.md"
TEXT = blocks(PAGE, "toml")[0]
SETTINGS = parse_settings(TEXT)
EVENT = {"decision_id": "9b1e", "timestamp": "2026-05-04T09:15:02.200000001Z", "path": "/support/route"}
EVENT |= {"labels": {"version": "1.4.0"}, "bundles": {"routing": {"revision": "r58"}, "other": {"revision": "x"}}}
EVENT |= {"input": {"decision_id": "d-1"}, "result": {"queue": "specialist"}}
RECORD = {"type": "decision", "path": "support", "decision_id": "d-1", "event_time": "2026-05-04T09:15:02.200000Z"}
RECORD |= {"event_id": "9b1e", "selected": "specialist", "policy_id": "routing", "policy_version": "r58"}
POLICY = """
package support
route := {"queue": "specialist"} if input.score > 0.5 else := {"queue": "general"}
open := true
"""
MASK = """
package system.log
mask contains {"op": "upsert", "path": "/input/decision_id", "value": "hidden"} if input.input.secret
"""


def upload(*events, settings=SETTINGS):
    return read(settings, gzip.compress(json.dumps(events).encode()), ["routing"])


def test_an_upload_gives_a_decision_for_each_event_of_the_rule():
    good, bad = upload(EVENT, EVENT | {"path": "authz/allow"}, EVENT | {"result": None, "error": {}})
    assert records([good]) == [RECORD]
    assert (refusal([bad]).decision_id, json.loads(bad.raw)["value"]["error"]) == ("d-1", {})


def test_false_is_a_result():
    named = '{ body = "result", values = { true = "allow", false = "deny" } }'
    settings = parse_settings(TEXT.replace('{ body = "result.queue" }', named))
    assert upload(EVENT | {"result": False}, settings=settings)[0].record.selected == "deny"


@pytest.mark.parametrize(
    ("fields", "version"),
    [
        ({"bundles": {"routing": {}}}, None),
        ({"bundles": {"other": {"revision": "x"}}}, None),
        ({"bundles": None, "revision": "r1"}, "r1"),
    ],
)
def test_a_version_is_never_guessed(fields, version):
    assert upload(EVENT | fields)[0].record.policy_version == version


def test_the_bundle_must_be_named_if_there_are_several():
    settings = parse_settings(TEXT.replace('bundle = "routing"', ""))
    assert "set bundle" in refusal(upload(EVENT, settings=settings)).detail
    assert upload(EVENT | {"path": "authz/allow"}, settings=settings) == []
    assert records(upload(EVENT | {"bundles": {"routing": {"revision": "r58"}}}, settings=settings)) == [RECORD]


@pytest.mark.parametrize(
    "fields", [{"masked": ["/input/decision_id"]}, {"erased": ["/input"]}, {"masked": ["/result"]}]
)
def test_a_masked_id_or_result_is_not_believed(fields):
    assert "masking rule" in refusal(upload(EVENT | fields)).detail
    assert records(upload(EVENT | {"masked": ["/input/decision", "/input/ssn"]})) == [RECORD]


@pytest.mark.server
def test_a_real_opa_logs_its_decisions_to_the_sidecar_and_to_its_console(tmp_path):
    bundle, port = tmp_path / "opa/routing", free_port()
    bundle.mkdir(parents=True)
    for name, text in {"route.rego": POLICY, "mask.rego": MASK, ".manifest": '{"revision": "r58"}'}.items():
        (bundle / name).write_text(text)
    with Sidecar(tmp_path / "sidecar", TEXT, SIDECAR_HTTP__TOKEN="a-token-for-this-test") as sidecar:
        config = blocks(PAGE, "yaml")[0].replace("http://provenance-sidecar:9464", sidecar.url)
        (tmp_path / "opa/opa.yml").write_text(config.replace("max_delay_seconds: 5", "max_delay_seconds: 1"))
        options = f"--skip-version-check --addr 127.0.0.1:{port} -c opa.yml --set decision_logs.console=true -b routing"
        command = [tool("opa", ("opa=1.17.0",)), "run", "--server", *options.split()]
        environment = os.environ | {"PROVENANCE_TOKEN": "a-token-for-this-test"}
        with Server(tmp_path / "opa", command, lambda: answers(f"http://127.0.0.1:{port}/health"), environment) as opa:
            policy = {"type": "policy", "policy_id": "routing", "policy_version": "r58", "definition": {"over": 0.5}}
            sidecar.post(policy | {"event_time": time.time()}, Authorization="Bearer a-token-for-this-test")
            large = {"decision_id": "d-1", "score": 0.9, "text": random.Random(0).randbytes(50_000).hex()}
            for given in (large, {"decision_id": 2, "score": 0.1}, {"secret": True}):
                assert call(port, "/v1/data/support/route", {"input": {"decision_id": "s"} | given}).status == 200
            call(port, "/v1/data/support/open", {"input": {}})
            wait_for(lambda: len(sidecar.labels()) == 2 and sidecar.records("quarantine"), 60, "OPA's upload")
        found = {name: (one["action"], one["policy"]["version"], one["gaps"]) for name, one in sidecar.labels().items()}
        assert found == {"d-1": ("specialist", "r58", []), "2": ("general", "r58", [])}
        [entry] = sidecar.records("quarantine")
        assert "masking rule" in entry["detail"]
    first, second, masked = read_saved(SETTINGS, tmp_path / "console.log", opa.log.read_bytes(), "routing")
    assert (first.decision_id, second.decision_id, masked.reason) == ("d-1", "2", "invalid")
