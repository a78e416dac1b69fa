"""The manual's OpenTelemetry example, through `check`, `replay` and HTTP."""

import gzip
import json
import shlex
import time

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.settings import parse_settings
from tests.intake.reading import read, records, refusal
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar

PAGE = "docs/how-to/integrations/opentelemetry.md"
[TEXT], (TRACES, LOGS, POLICY) = blocks(PAGE, "toml"), blocks(PAGE, "json")
POLICIES = POLICY + POLICY.replace("2.4.0", "2.5.0")
SETTINGS = parse_settings(TEXT)
TRACE, SPAN, OTHER_SPAN = "7c1f0a9e52d34b68a0e3c5d7f1b29a44", "3e9a17c40b6d52f8", "00000000000000aa"
RUN, OTHER_RUN = f"{TRACE}:{SPAN}", f"{TRACE}:{OTHER_SPAN}"


def two_versions():
    """The page's run, and one of a newer release that only the judge rated."""
    traces, logs = json.loads(TRACES), json.loads(LOGS)
    traces["resourceSpans"] += json.loads(TRACES.replace(SPAN, OTHER_SPAN).replace("2.4.0", "2.5.0"))["resourceSpans"]
    verdicts = logs["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    verdicts.append(verdicts[0] | {"traceId": TRACE.upper(), "spanId": OTHER_SPAN.upper()})
    return json.dumps(traces), json.dumps(logs)


def run_the_pages_commands(folder, monkeypatch, traces, logs):
    monkeypatch.chdir(folder)
    for name, text in {"sidecar.toml": TEXT, "traces.json": traces, "logs.json": logs, "policy.json": POLICIES}.items():
        (folder / name).write_text(text)
    check, replay = (CliRunner().invoke(cli, shlex.split(line)[1:]) for line in blocks(PAGE, "sh")[0].splitlines())
    assert (check.exit_code, replay.exit_code) == (0, 0), check.output + replay.output
    labels = map(json.loads, (folder / "ledger/labels.jsonl").read_text().splitlines())
    return check.output, {label["decision_id"]: label for label in labels}


def test_the_page_as_it_is_written(tmp_path, monkeypatch):
    shown, labels = run_the_pages_commands(tmp_path, monkeypatch, TRACES, LOGS)
    assert "1 recommendation, 1 decision" in shown and "2 outcome" in shown and "Warning" not in shown
    label = labels[RUN]
    assert (label["value"], label["source"], label["policy"]["version"]) == (0, "thumbs", "2.4.0")
    assert {one["source"]: one["value"] for one in label["readings"]} == {"thumbs": 0, "judge": 1}
    assert (label["case_id"], label["eligible"]) == ("chat-81", True)


def test_each_run_has_its_own_version_and_a_judges_label_is_not_for_training(tmp_path, monkeypatch):
    _, labels = run_the_pages_commands(tmp_path, monkeypatch, *two_versions())
    assert [labels[run]["policy"]["version"] for run in (RUN, OTHER_RUN)] == ["2.4.0", "2.5.0"]
    assert (labels[OTHER_RUN]["value"], labels[OTHER_RUN]["eligible"]) == (1, False)
    assert "model_derived" in labels[OTHER_RUN]["ineligible"]


def test_other_spans_and_empty_envelopes_give_nothing():
    traces = json.loads(TRACES.replace('"invoke_agent"', '"chat"'))
    traces["resourceSpans"] += [{}, {"scopeSpans": [{}, {"spans": [{"name": "GET /"}]}]}]
    assert read(SETTINGS, traces, ["runs"]) == []


def test_a_run_that_failed_is_no_answer():
    failed = TRACES.replace('"kind": 1', '"kind": 1, "status": {"code": 2}').encode()
    assert records(read(SETTINGS, failed, ["runs"]))[1]["selected"] == "fail"


def test_a_judge_that_failed_is_left_out_and_a_verdict_on_no_span_is_refused():
    logs = json.loads(LOGS)
    judge, thumb = logs["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    judge["attributes"][1] = {"key": "error.type", "value": {"stringValue": "timeout"}}
    thumb["spanId"] = ""
    assert "spanId" in refusal(read(SETTINGS, logs, ["verdicts"])).detail


@pytest.mark.server
def test_over_http(tmp_path):
    traces, logs = (text.replace("17723574", str(int(time.time()) // 100 - 1)).encode() for text in two_versions())
    with Sidecar(tmp_path, TEXT) as sidecar:
        assert sidecar.post(POLICIES.encode()).body["accepted"] == 2
        answers = [
            sidecar.post(gzip.compress(traces), "/v1/traces", Content_Encoding="gzip"),
            sidecar.post(logs, "/v1/logs"),
        ]
        labels = sidecar.labels()
    assert [(one.status, one.body["accepted"], one.body["quarantined"]) for one in answers] == [
        (200, 4, 0),
        (200, 3, 0),
    ]
    assert [labels[run]["policy"]["version"] for run in (RUN, OTHER_RUN)] == ["2.4.0", "2.5.0"]
    verdicts = [{one["source"]: one["value"] for one in labels[run]["outcomes"]} for run in (RUN, OTHER_RUN)]
    assert verdicts == [{"judge": 1, "thumbs": 0}, {"judge": 1}]
