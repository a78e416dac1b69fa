import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from sidecar.errors import SidecarError
from tests.deploy.files import ROOT
from tests.evidence.desk import SETTINGS, SILENT, day


def test_a_sound_cohort_passes_and_an_empty_one_blocks(desk):
    desk.decide("a", 1)
    passed = desk.replay().run("gate", "--json")
    assert (passed.exit_code, json.loads(passed.output)["verdict"]) == (0, "pass")
    assert len(json.loads(passed.output)["checks"]) == 9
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
    for at in (0, 19, 21.000001, 25):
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


@pytest.mark.parametrize(("size", "explored", "verdict"), [(30, 0, "block"), (30, 1, "pass"), (29, 0, "pass")])
def test_a_subgroup_must_be_seen_under_the_actions_that_others_are(desk, size, explored, verdict):
    for name in range(size):
        desk.decide(f"s{name}", 1, region="south", selected="specialist" if name < explored else "general")
    for name in range(30):
        desk.decide(f"n{name}", 1, region="north", selected="specialist" if name % 2 else "general")
    check = desk.replay().check("subgroup_without_exposure")
    assert check.verdict == verdict
    assert ("region = south" in check.detail) == (verdict == "block")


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


LENIENT = SILENT.replace("silence = 0", 'silence = 0, max_pause = "30d"')
"""No label gets the gap, so only the source's own habits can show an outage."""


def hourly(*outages):
    return [hour / 24 for hour in range(29 * 24) if not any(a < hour / 24 < b for a, b in outages)]


@pytest.mark.parametrize(
    ("beats", "verdict"),
    [
        pytest.param(hourly(), "pass", id="steady"),
        pytest.param(hourly((8, 9)), "block", id="down for a tenth of the window"),
        pytest.param(hourly((8, 8.45)), "pass", id="down for under a twentieth"),
        pytest.param(hourly((14.75, 20)), "pass", id="down mostly after the window"),
        pytest.param(hourly((2, 27)), "block", id="down for most of the time"),
        pytest.param(hourly(*[(at, at + 1) for at in range(0, 29, 4)]), "block", id="down again and again"),
        pytest.param([at + n / 86_400 for at in range(29) for n in range(20)], "pass", id="a daily batch"),
        pytest.param([at for at in range(29) if at % 7 < 5], "pass", id="weekdays"),
        pytest.param([20], "not_applicable", id="one report"),
    ],
)
def test_silence_counts_only_while_the_feed_is_alive(desk, beats, verdict):
    desk.configure(LENIENT)
    desk.decide("quiet", at=5)
    for at in beats:
        desk.send("heartbeat", at, source="feed")
    assert desk.replay().check("outcome_feed_silent").verdict == verdict


def test_an_outage_does_not_matter_to_labels_that_were_observed(desk):
    desk.configure(LENIENT)
    desk.decide("observed", 1, at=5)
    desk.decide("quiet", at=12)
    for at in hourly((7, 10)):
        desk.send("heartbeat", at, source="feed")
    assert desk.replay().check("outcome_feed_silent").verdict == "pass"


@pytest.mark.slow
def test_outcomes_for_another_target_show_that_a_feed_is_alive(desk):
    desk.configure(LENIENT + '[paths.support.targets.other]\nwindow = "10d"\nsources.feed.kind = "exposed"')
    desk.decide("quiet", at=5)
    for at in hourly((7, 10)):
        desk.send("heartbeat", at, source="feed")
    assert desk.replay().check("outcome_feed_silent", target="needed").verdict == "block"
    for hour in range(7 * 24, 10 * 24):
        desk.outcome("quiet", 1, "feed", at=hour / 24, target="other")
    assert desk.replay().check("outcome_feed_silent", target="needed").verdict == "pass"


@pytest.mark.parametrize("settings", [SILENT, LENIENT], ids=["a gap", "an unusual pause"])
def test_a_hole_is_named_until_the_source_vouches_for_it(desk, settings):
    desk.configure(settings)
    desk.decide("quiet", at=5)
    desk.decide("later", at=8)
    for at in hourly((7, 10)):
        desk.send("heartbeat", at, source="feed")
    check = desk.replay().check("outcome_feed_silent")
    assert check.verdict == "block" and "from 2026-03-08T00:00:00Z to 2026-03-1" in check.detail
    assert "sidecar vouch" in check.detail and len(check.figures.get("holes") or check.figures["outages"]) == 1
    desk.send("heartbeat", 10, source="feed", since=day(7).isoformat(), recorded_time=day(25).isoformat())
    assert desk.replay().check("outcome_feed_silent").verdict == "pass"


def test_a_renamed_source_is_one_source(desk):
    desk.configure(LENIENT.replace("\nfeed =", "\nold ="))
    desk.decide("quiet", at=5)
    for at in hourly((7, 10)):
        desk.send("heartbeat", at, source="old")
    for at in hourly((0, 7), (10, 29)):
        desk.send("heartbeat", at, source="feed")
    assert desk.replay().check("outcome_feed_silent").verdict == "block"
    desk.configure(LENIENT.replace("silence = 0", 'silence = 0, formerly = ["old"]'))
    check = desk.check("outcome_feed_silent")
    assert check.verdict == "pass" and check.detail.startswith("feed reports about every 1 h")


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        (s.name.removeprefix("provenance_gate_"), s.labels.get("check") or s.labels.get("measure")): s.value
        for s in found
    }


def test_the_verdict_and_measures_are_written_as_metrics(desk, tmp_path):
    desk.decide("young", 1, at=25)
    assert desk.replay().run("gate", "--metrics", tmp_path / "gate.prom").exit_code == 1
    found = samples((tmp_path / "gate.prom").read_text())
    assert found["passed", None] == 0
    assert [key[1] for key, value in found.items() if key[0] == "check_blocking" and value] == ["label_window_open"]
    assert found["as_of_timestamp_seconds", None] == day(30).timestamp()
    assert found["measure", "policy_traceability"] == 1
    assert ("measure", "outcome_rate") not in found


def test_the_cron_jobs_command_pushes_its_verdict(desk):
    pushed = {}

    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            pushed[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200 if len(pushed) == 1 else 503)
            self.end_headers()

    job = yaml.safe_load((ROOT / "k8s/gate/cron-job.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    command, *options = job["template"]["spec"]["containers"][0]["args"]
    options = [option for option in options if not option.startswith(("--config=", "--push="))]
    desk.decide("old", 1)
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
