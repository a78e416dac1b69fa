import base64
import json

import pytest

from sidecar.cli.files import files_in
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.intake.reading import read_saved, records, refusal
from tests.manual import blocks

TEXT = blocks("docs/how-to/integrations/sagemaker.md", "toml")[0]
SETTINGS = parse_settings(TEXT)
CAPTURE, TRUTH = "capture/churn-live/AllTraffic/2026/05/04/09/a.jsonl", "truth/2026/05/04/09/b.jsonl"


def captured(data='{"score":0.91}', encoding="JSON", **event):
    request = {"observedContentType": "text/csv", "mode": "INPUT", "data": "3,0.4,017\n", "encoding": "CSV"}
    answer = {"observedContentType": "text/html", "mode": "OUTPUT", "data": data, "encoding": encoding}
    event = {"eventId": "5c0d", "inferenceId": "d-1", "inferenceTime": "2026-05-04T09:15:02Z"} | event
    return {"captureData": {"endpointInput": request, "endpointOutput": answer}, "eventMetadata": event}


def truth(data="1", **event):
    return {"groundTruthData": {"data": data, "encoding": "CSV"}, "eventMetadata": event or {"eventId": "d-1"}}


@pytest.fixture
def saved(tmp_path):
    def save(place, line, settings=SETTINGS):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        return read_saved(settings, tmp_path / place, json.dumps(line), place.partition("/")[0])

    return save


def test_the_documented_command_gives_labels(saved, tmp_path, monkeypatch):
    saved(CAPTURE, captured())
    saved(TRUTH, truth())
    saved(TRUTH.replace("/05/", "/07/"), truth(eventId="never-captured"))
    monkeypatch.chdir(tmp_path)
    words = blocks("docs/how-to/integrations/sagemaker.md", "sh")[0].partition("--out ledger")[2].split()
    replay(SETTINGS, files_in(words, SETTINGS), tmp_path / "ledger")
    label = json.loads((tmp_path / "ledger/labels.jsonl").read_text().splitlines()[-1])
    assert (label["decision_id"], label["observation_state"], label["value"]) == ("d-1", "exposed", 1)
    assert label["action"] == "offer"
    assert label["recommendation"].items() >= {"model": "churn-live", "variant": "AllTraffic", "score": 0.91}.items()
    assert label["outcomes"][0]["event_time"] == "2026-05-04T09:59:59.999999Z"


def test_json_in_base64_under_a_wrong_content_type(saved):
    line = captured(base64.b64encode(b'{"score":0.2}').decode(), "BASE64", inferenceId=None)
    score, decision = records(saved(CAPTURE, line))
    assert (score["decision_id"], score["score"], decision["selected"]) == ("5c0d", 0.2, "no_offer")


def test_rows_are_numbered_alike_in_both_formats(saved):
    found = records(saved(CAPTURE, captured('{"predictions":[{"score":0.9},{"score":0.1}]}')))
    outcomes = records(saved(TRUTH, truth("1\n0\n", inferenceId="d-1")))
    assert [one["decision_id"] for one in found + outcomes] == ["d-1:0", "d-1:1"] * 3
    assert [one["value"] for one in outcomes] == [1, 0]


def test_csv_on_both_sides(saved):
    text = TEXT.replace('{ row = "score" }', '{ row = "[1]" }\nfeatures.row = { meta = "input[0]" }')
    score = saved(CAPTURE, captured("yes,0.75\n", "CSV"), parse_settings(text))[0].record
    assert (score.score, score.features) == (0.75, {"row": [3, 0.4, "017"]})


def test_what_is_missing_is_named(saved):
    request_only = captured()
    del request_only["captureData"]["endpointOutput"]
    assert "Only the request" in refusal(saved(CAPTURE, request_only)).detail
    assert "captureData" in refusal(saved(CAPTURE, truth())).detail
    assert "event_time" in refusal(saved("truth/no-folders.jsonl", truth())).detail
    assert "empty" in refusal(saved(TRUTH, truth(""))).detail
