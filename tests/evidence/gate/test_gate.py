import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from sidecar.errors import SidecarError
from sidecar.evidence.gate.run import CHECKS
from tests.deploy.files import ROOT
from tests.evidence.desk import SETTINGS, SILENT, day
from tests.evidence.gate.lender import sound


def test_a_sound_cohort_passes_and_an_empty_one_blocks(desk):
    sound(desk)
    passed = desk.replay().run("gate", "--json")
    assert (passed.exit_code, json.loads(passed.output)["verdict"]) == (0, "pass")
    assert [check["name"] for check in json.loads(passed.output)["checks"]] == list(CHECKS)
    empty = desk.run("gate", "--from", day(5).isoformat())
    assert empty.exit_code == 1 and "The cohort is empty" in empty.output


@pytest.mark.parametrize(("broken", "verdict"), [(1, "pass"), (2, "block")])
def test_labels_must_be_traceable(desk, broken, verdict):
    for name in range(100):
        desk.decide(name, policy_version=None if name < broken else "1")
    check = desk.replay().check("action_path_incomplete")
    assert check.verdict == verdict
    assert f"{100 - broken} of 100 labels" in check.detail


@pytest.mark.parametrize(("orphans", "verdict"), [(1, "pass"), (2, "block")])
def test_outcomes_must_be_traceable(desk, orphans, verdict):
    for name in range(100):
        desk.outcome(name, 1) if name < orphans else desk.decide(name, 1)
    assert desk.replay().check("action_path_incomplete").verdict == verdict


@pytest.mark.slow
def test_an_open_window_blocks_and_names_the_latest_end_that_passes(desk):
    sound(desk)
    for at in (19, 21.000001, 25):
        desk.decide(at, 1, at=at)
    check = desk.replay().check("label_window_open")
    latest = check.detail.rpartition("--to ")[2]
    assert (check.verdict, latest) == ("block", "2026-03-22T00:00:00.086400Z")
    assert desk.run("gate", "--to", latest).exit_code == 0
    assert desk.run("gate", "--to", latest.replace("400Z", "401Z")).exit_code == 1
    assert "no --to passes" in desk.check("label_window_open", start=day(20)).detail


def test_an_unpublished_policy_blocks_until_it_is_published(desk):
    desk.configure(SETTINGS.replace('["policy"]', "[]"))
    desk.decide("a", 1, policy_version="2")
    desk.publish("2", at=20)
    before = desk.replay().check("policy_not_reconstructable", as_of=day(19))
    assert before.verdict == "block" and "routing version 2 was never published" in before.detail
    assert desk.check("policy_not_reconstructable").verdict == "pass"


@pytest.mark.parametrize(("redefined", "verdict"), [("1", "block"), ("2", "pass")])
def test_a_policy_with_two_definitions_blocks_the_cohorts_that_name_it(desk, redefined, verdict):
    desk.publish("2")
    desk.decide("a", 1)
    desk.publish(redefined, at=2, threshold=0.9)
    assert desk.replay().check("policy_not_reconstructable").verdict == verdict


def test_a_missing_attribute_is_said(desk):
    desk.decide("a", 1)
    check = desk.replay().check("subgroup_without_exposure")
    assert check.verdict == "not_applicable" and "No label has the attribute region" in check.detail


@pytest.mark.parametrize(("observed", "verdict"), [(8, "pass"), (7, "block")])
def test_most_uncensored_labels_must_have_a_value(desk, observed, verdict):
    for name in range(10):
        desk.decide(name, 1 if name < observed else None)
        desk.decide(f"censored-{name}", selected="general")
    assert desk.replay().check("selective_observation").verdict == verdict


def test_a_hole_is_named_until_the_source_vouches_for_it(desk):
    desk.configure(SILENT.replace("silence = 0", 'silence = 0, max_pause = "1d"'))
    desk.decide("quiet", at=5)
    desk.decide("later", at=8)
    for at in [*range(8), *range(10, 29)]:
        desk.send("heartbeat", at, source="feed")
    check = desk.replay().check("outcome_feed_silent")
    assert check.verdict == "block" and "from 2026-03-08T00:00:00Z to 2026-03-10" in check.detail
    assert "sidecar vouch" in check.detail and len(check.figures["holes"]) == 1
    desk.send("heartbeat", 10, source="feed", since=day(7).isoformat(), recorded_time=day(25).isoformat())
    assert desk.replay().check("outcome_feed_silent").verdict == "pass"


def test_labels_with_different_windows_block_and_either_side_of_the_change_does_not(desk):
    sound(desk)
    desk.decide("later", 1, at=5)
    labels = desk.replay().ledger / "labels.jsonl"
    labels.write_text(labels.read_text().replace('"window_end":"2026-03-16', '"window_end":"2026-03-13'))
    check = desk.check("settings_mismatch")
    assert check.verdict == "block" and "7 days on 1 label from 2026-03-06" in check.detail
    assert desk.check("settings_mismatch", start=day(5)).verdict == "pass"


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        (s.name.removeprefix("provenance_gate_"), s.labels.get("check") or s.labels.get("measure")): s.value
        for s in found
    }


def test_the_verdict_and_measures_are_written_as_metrics(desk, tmp_path):
    sound(desk)
    desk.decide("young", 1, at=25)
    assert desk.replay().run("gate", "--metrics", tmp_path / "gate.prom").exit_code == 1
    found = samples((tmp_path / "gate.prom").read_text())
    assert found["passed", None] == 0
    assert [key[1] for key, value in found.items() if key[0] == "check_blocking" and value] == ["label_window_open"]
    assert found["as_of_timestamp_seconds", None] == day(30).timestamp()
    assert found["measure", "policy_traceability"] == 1
    assert ("measure", "disagreement_rate") not in found


def test_quality_is_published_for_the_twenty_busiest_versions(desk, tmp_path):
    for name in range(4):
        desk.decide(name, name % 2, score=name % 2)
        if name < 2:
            desk.outcome(name, 1 - name % 2, "blind")
    for version in range(30):
        desk.recommend(0, f"rare-{version}", shadow=True, score=0.5)
    desk.replay().run("gate", "--metrics", tmp_path / "gate.prom")
    found = {
        family.name: family.samples for family in text_string_to_metric_families((tmp_path / "gate.prom").read_text())
    }
    assert len(found["provenance_gate_model_decisions"]) == 20 and not found["provenance_gate_candidate_passed"]
    quality = {
        (one.labels["evidence"], one.labels["measure"]): one.value
        for one in found["provenance_gate_model_quality"]
        if one.labels["model_version"] == "v1"
    }
    assert (quality["all", "auc"], quality["independent", "auc"], quality["all", "squared_error"]) == (0.5, 0, 0.5)


def test_the_cron_jobs_command_pushes_its_verdict(desk):
    pushed = {}

    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            pushed[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200 if len(pushed) == 1 else 503)
            self.end_headers()

    job = yaml.safe_load((ROOT / "k8s/gate/cron-job.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    command, *options = job["template"]["spec"]["containers"][0]["args"]
    # A replayed folder has no sidecar to enforce anything. tests/operate/test_holds.py covers that option.
    options = [option for option in options if not option.startswith(("--config=", "--push=", "--enforce"))]
    sound(desk)
    desk.decide("young", 1, at=25)
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert desk.replay().run(command, *options, "--push", url).exit_code == 0
            assert samples(pushed["/metrics/job/provenance-gate/path/support/target/needed"])["passed", None] == 1
            with pytest.raises(SidecarError, match=r"cannot push the metrics.*503"):
                desk.run("gate", "--push", url + "/broken")
        finally:
            server.shutdown()
