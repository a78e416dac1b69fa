"""Bytes that are not UTF-8 are never replaced in anything that can become an id, since two ids could become one."""

import json
import os

import pytest

from sidecar.errors import SidecarError
from tests.intake import test_kserve as kserve
from tests.intake.reading import OUTCOME, PATHS, read, read_saved, records, refusal, settings_with
from tests.intake.test_inputs import mapped, outcomes
from tests.runtime.http.sidecars import Sidecar

ACCEPTED = OUTCOME | {"saw_model_output": False}
FROM_HEADER = '{ header = "x-id" }'
KSERVE_HEADERS = {"ce-type": kserve.KIND + "response", "ce-id": "e1", "ce-time": "2026-05-04T09:15:02Z"}


@pytest.mark.parametrize("value", [b"d\xff", "d\udcff"], ids=["from Kafka", "from HTTP"])
def test_a_mapped_header_that_is_not_utf8_is_refused_and_kept_for_a_redrive(value):
    settings = outcomes(decision_id=FROM_HEADER)
    refused = refusal(mapped(settings, {}, headers={"X-Id": value}))
    assert "decision_id, from header 'x-id': the header is not UTF-8" in refused.detail
    assert json.loads(refused.raw)["headers"] == {"x-id": {"base64": "ZP8="}}

    assert refusal(read(settings, refused.raw)).detail == refused.detail
    assert records(read(outcomes(), refused.raw)) == [ACCEPTED]


@pytest.mark.parametrize(
    "mapping",
    [
        {"case_id": FROM_HEADER},
        {"event_id": f'{{ first = [{FROM_HEADER}, {{ body = "id" }}] }}'},
        {"value": '{ header = "x-id", values = { won = 1 }, otherwise = 0, default = 0 }'},
        {"where": '{ header = "x-id", one_of = ["prod"] }'},
    ],
)
def test_it_is_never_taken_for_absent_and_the_refusal_names_the_decision(mapping):
    refused = refusal(mapped(outcomes(**mapping), {}, headers={"x-id": b"\xff"}))
    assert "not UTF-8" in refused.detail
    assert (refused.record_type, refused.path, refused.decision_id) == ("outcome", "support", "d1")


@pytest.mark.server
def test_the_http_server_passes_a_headers_bytes_on(tmp_path):
    settings = f"""{PATHS}
    [inputs.mine]
    route = "/mine"
    [[inputs.mine.records]]
    type = "action"
    path = "support"
    decision_id = {FROM_HEADER}
    action = "closed"
    event_time = {{ meta = "received" }}
    """
    with Sidecar(tmp_path, settings) as sidecar:
        good, bad = (sidecar.post({}, "/mine", X_Id=value).body for value in ("dé".encode(), "dé".encode("latin-1")))
    assert (good["accepted"], bad["quarantined"]) == (1, 1)
    assert "not UTF-8" in bad["results"][0]["detail"]


def test_a_binary_header_that_is_not_read_does_no_harm():
    headers = {"x-id": "dé".encode(), "trace": b"\xff"}
    assert mapped(outcomes(decision_id=FROM_HEADER), {}, headers=headers)[0].decision_id == "dé"
    assert records(read(settings_with(), OUTCOME, headers=headers)) == [ACCEPTED]
    assert records(read(kserve.SETTINGS, kserve.response(), ["triage"], headers=KSERVE_HEADERS | {"ce-other": b"\xff"}))


@pytest.mark.parametrize("header", [{"ce-id": "e%FF"}, {"ce_id": b"e\xff"}, {"ce_component": b"predictor\xff"}])
def test_a_cloudevents_attribute_that_is_not_utf8_is_refused(header):
    items = read(kserve.SETTINGS, kserve.response(id=None), ["triage"], headers=KSERVE_HEADERS | header)
    assert "not UTF-8" in refusal(items).detail
    assert "not UTF-8" in refusal(read(kserve.SETTINGS, items[0].raw)).detail


@pytest.mark.parametrize("key", [b"d\xff", "d\ufffd".encode()])
def test_a_text_key_with_bad_or_replaced_bytes_is_refused(key):
    assert "key is not text" in refusal(mapped(outcomes(decision_id='{ key = "@" }'), {}, key=key)).detail


def test_a_file_name_that_is_not_utf8_matters_only_if_it_is_mapped(tmp_path):
    file, line = tmp_path / os.fsdecode(b"\xff.jsonl"), '{"id": "d1"}'
    assert records(read_saved(outcomes(), file, line, "mine")) == [ACCEPTED]
    with pytest.raises(SidecarError, match="its path is not UTF-8"):
        read_saved(outcomes(event_id='{ meta = "source" }'), file, line, "mine")
