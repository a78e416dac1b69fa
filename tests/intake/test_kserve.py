import base64
import gzip
import json
from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings import http, kafka
from cloudevents.core.v1.event import CloudEvent

from sidecar.intake.reader import Reader
from sidecar.settings import parse_settings
from tests.intake.reading import NOW, ORIGIN, read, read_saved, records, refusal
from tests.manual import blocks

TEXT = blocks("docs/how-to/integrations/kserve.md", "toml")[0]
SETTINGS = parse_settings(TEXT)
KIND = "org.kubeflow.serving.inference."
RECORD = {"type": "recommendation", "path": "support", "decision_id": "d-1", "case_id": "c 77", "model": "triage"}
RECORD |= {"event_time": "2026-05-04T09:15:02.123456Z", "model_version": "12", "score": 0.91, "shadow": False}


def response(shape=(1, 1), data=(0.91,), **more):
    tensor = {"name": "score", "shape": list(shape), "datatype": "FP32", "data": list(data)}
    return {"model_name": "triage", "model_version": "12", "id": "d-1", "outputs": [tensor]} | more


def event(data, **more):
    attributes = {"type": KIND + "response", "id": "ce-9", "source": "triage-predictor-7f9c", "namespace": "support"}
    attributes |= {"time": datetime(2026, 5, 4, 9, 15, 2, 123456, UTC), "datacontenttype": "application/json"}
    attributes |= {"inferenceservicename": "svc", "component": "predictor", "metadata": '{"X-Case-Id":["c 77"]}'}
    return CloudEvent(attributes | more, data)


def logged(data, settings=SETTINGS, bind=kafka.to_binary_event, **more):
    message = bind(event(data, **more))
    value = message.body if isinstance(message, http.HTTPMessage) else message.value
    return read(settings, value, ["triage"], headers=message.headers)


@pytest.mark.parametrize(
    "bind", [http.to_binary_event, http.to_structured_event, kafka.to_binary_event, kafka.to_structured_event]
)
@pytest.mark.parametrize("data", [response(), gzip.compress(json.dumps(response()).encode())], ids=["json", "gzip"])
def test_a_response_in_any_binding_is_a_recommendation(bind, data):
    assert records(logged(data, bind=bind)) == [RECORD]
    assert logged(b"\x89PNG", bind=bind, type=KIND + "request") == []
    assert logged(data, bind=bind, component="transformer") == []


def test_headers_as_the_logger_spells_them():
    headers = {"Ce-Type": KIND + "response", "Ce-Id": "x", "Ce-Time": "2026-05-04T09:15:02.123456789Z"}
    headers |= {"Ce-Metadata": '{"X-Case-Id":["c%2077"]}', "Ce-Endpoint": ""}
    assert records(read(SETTINGS, response(), ["triage"], headers=headers)) == [RECORD | {"case_id": "c%2077"}]


@pytest.mark.parametrize(
    ("shape", "data"),
    [([2, 1], [0.91, 0.08]), ([2, 1], [[0.91], [0.08]]), ([2], [0.91, 0.08]), ([-1, 1], [0.91, 0.08])],
)
def test_a_batch_is_one_recommendation_for_each_row(shape, data):
    found = records(logged(response(shape, data)))
    assert [(one["decision_id"], one["score"]) for one in found] == [("d-1:0", 0.91), ("d-1:1", 0.08)]


def test_a_row_may_hold_several_values_and_its_own_id():
    settings = parse_settings(
        TEXT.replace('{ row = "score" }', '{ row = "score[1]" }\ndecision_id = { row = "ticket" }')
    )
    body = response([2, 2], [0.1, 0.9, 0.7, 0.3])
    body["outputs"].append({"name": "ticket", "shape": [2], "datatype": "BYTES", "data": ["a", "b"]})
    assert [(one["decision_id"], one["score"]) for one in records(logged(body, settings))] == [("a", 0.9), ("b", 0.3)]


def test_v1_has_no_model_version_until_it_is_given_one():
    assert "model_version" in refusal(logged({"predictions": [0.91]})).detail
    settings = parse_settings(TEXT.replace('{ row = "score" }', '{ row = "@" }\nmodel_version = 12'))
    assert records(logged({"predictions": [0.91]}, settings)) == [RECORD | {"decision_id": "ce-9", "model": "svc"}]


def test_the_loggers_blob_files(tmp_path):
    blob = {"id": "ce-9", "reqType": KIND + "response", "inferenceService": "svc", "metadata": {"X-Case-Id": ["c 77"]}}
    blob |= {
        "occurrenceTime": RECORD["event_time"],
        "bytes": base64.b64encode(json.dumps(response()).encode()).decode(),
    }
    text = json.dumps([blob | {"reqType": KIND + "request"}, blob])
    assert records(read_saved(SETTINGS, tmp_path / "blob.json", text, "triage")) == [RECORD]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ({"error": "no model"}, "neither predictions"),
        ({"name": "triage", "status": "approved"}, "neither predictions"),
        (response([3, 1]), "does not match its shape"),
        (response([10**12, 0], []), "does not match its shape"),
        (response(outputs=[{"name": "score", "shape": [1], "parameters": {"binary_data_size": 4}}]), "JSON tensors"),
        (response(outputs=[*response()["outputs"], {"name": "b", "shape": [2], "data": [1, 2]}]), "first dimension"),
    ],
)
def test_what_cannot_be_split_into_rows_is_refused(body, advice):
    assert advice in refusal(logged(body)).detail


@pytest.mark.parametrize("bind", [kafka.to_binary_event, kafka.to_structured_event])
@pytest.mark.parametrize(
    "reply",
    [
        {"name": "triage", "ready": True},
        {"live": True},
        {"status": "alive"},
        {"models": ["triage"]},
        {"name": "kserve", "version": "0.15.0", "extensions": ["model_repository_extension"]},
        {"name": "triage", "platform": "", "inputs": [], "outputs": [{"name": "score", "shape": [-1, 1]}]},
        b"# HELP request_predict_seconds predict request latency\n",
        b"",
    ],
)
def test_a_reply_that_is_no_inference_is_left_out_and_counted(bind, reply):
    reader, message = Reader(SETTINGS, ["triage"]), bind(event(reply))
    assert reader.read(message.value, ORIGIN, NOW, None, list(message.headers.items())) == []
    assert reader.tally == {("input_messages", "triage", "other_event"): 1}


def test_a_response_with_predictions_is_read_whatever_else_it_has():
    assert records(logged(response(name="triage", platform="onnx", ready=True))) == [RECORD]


def test_an_event_that_lost_its_headers_is_refused():
    assert "ce_type" in refusal(read(SETTINGS, response(), ["triage"])).detail


def test_a_refused_event_keeps_its_attributes_to_be_sent_again():
    raw = refusal(logged(response(model_version=None))).raw
    assert records(read(parse_settings(TEXT + "model_version = 12"), raw)) == [RECORD]
