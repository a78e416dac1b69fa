"""Routes that `[inputs.*]` name, through `sidecar capture` and embedded."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.rules.records import Origin
from sidecar.runtime.http.intake import Intake
from sidecar.settings import parse_settings
from tests.runtime.http.sidecars import Sidecar, call
from tests.runtime.http.test_capture import capture, native_messages
from tests.runtime.http.test_intake import PATHS, Sink

SETTINGS = f"""{PATHS}
[inputs.scores]
route = "/kserve"
format = "kserve"
records = [{{ path = "support", score = {{ row = "@" }}, model_version = "12" }}]

[inputs.choices]
route = "/logs"
format = "opa"
records = [{{ path = "support", decision_id = {{ body = "input.id" }}, selected = {{ body = "result" }} }}]
"""


def post_both(sidecar):
    now = datetime.now(UTC).isoformat()
    event = {"Ce_Specversion": "1.0", "Ce_Id": "d1", "Ce_Time": now, "Ce_Inferenceservicename": "triage"}
    kind = "org.kubeflow.serving.inference."
    request = sidecar.post({"instances": [[1]]}, "/kserve", Ce_Type=kind + "request", **event)
    response = sidecar.post({"predictions": [0.91]}, "/kserve", Ce_Type=kind + "response", **event)
    log = {"decision_id": "o1", "timestamp": now, "bundles": {"routing": {"revision": "r58"}}, "result": "specialist"}
    body = gzip.compress(json.dumps([log | {"input": {"id": "d1"}}, log | {"input": {}}]).encode())
    logs = sidecar.post(body, "/logs", Content_Encoding="gzip")
    counts = [(one.status, one.body["accepted"], one.body["quarantined"]) for one in (request, response, logs)]
    assert counts == [(200, 0, 0), (200, 1, 0), (200, 1, 1)]
    metrics = call(sidecar.port, "/metrics").body
    for result, count in {"read": 1, "other_event": 1, "filtered": 0}.items():
        assert f'provenance_input_messages_total{{input="scores",result="{result}"}} {count}.0' in metrics
    return logs.body["results"][1]["detail"]


def test_capture_forwards_them_in_native_form_and_a_refusal_keeps_its_cause(kafka, prefix, tmp_path):
    with capture(tmp_path, kafka.bootstrap, prefix, SETTINGS) as sidecar:
        detail = post_both(sidecar)
    found = native_messages(kafka.bootstrap, prefix)
    read = Reader(parse_settings(PATHS)).read  # The workers need not know the inputs.
    score, choice, refusal = (
        read(value, Origin(0, 0, 0), datetime.now(UTC))[0] for value in found["recommendations"] + found["decisions"]
    )
    assert (score.decision_id, score.record.score, choice.record.policy_version) == ("d1", 0.91, "r58")
    assert (refusal.reason, refusal.detail) == ("invalid", detail)


@pytest.mark.server
def test_embedded_they_join(tmp_path):
    with Sidecar(tmp_path, "paths.support.requires = []\n" + SETTINGS) as sidecar:
        detail = post_both(sidecar)
        label = sidecar.labels()["d1"]
        [entry] = sidecar.records("quarantine")
    assert (label["recommendation"]["score"], label["action"]) == (0.91, "specialist")
    assert (entry["detail"], entry["origin"]["topic"]) == (detail, "http:/logs")


def test_an_input_cannot_take_the_control_route():
    with pytest.raises(SidecarError, match="sidecar's own"):
        Intake(parse_settings(SETTINGS.replace("/logs", "/v1/control")), Sink())
