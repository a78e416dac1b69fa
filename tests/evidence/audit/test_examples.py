"""The two simulated systems under examples/, run as their READMEs say."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sidecar.runtime.replay.run import replay
from sidecar.settings import load_settings
from tests.evidence.audit.office import group, run

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"


def audited(name, folder, *options):
    config, events = EXAMPLES / name / "sidecar.toml", folder / "events.jsonl"
    subprocess.run([sys.executable, EXAMPLES / name / "simulate.py", events, *options], check=True)
    replay(load_settings(config), [(events, None)], folder / "ledger")
    assert (folder / "ledger/quarantine.jsonl").read_text() == ""
    return json.loads(run(config, folder / "ledger", "audit", "--flow", name, "--json"))


def findings(audit, kind):
    return [finding for finding in audit["findings"] if finding["kind"] == kind]


def disparity(audit, measure, **key):
    return next(one for one in audit["disparities"] if (one["measure"], one["group"]) == (measure, key))


@pytest.fixture(scope="module")
def hiring(tmp_path_factory):
    return audited("hiring", tmp_path_factory.mktemp("hiring"))


def test_hiring_applies_one_bias_twice_and_most_at_the_learned_filter(hiring):
    women = disparity(hiring, "positive_rate", gender="woman")
    assert women["arises_at"] == women["grows_most_at"] == "learned_filter"
    assert [step["stage"] for step in women["stages"] if step["change"] == "grows"] == ["learned_filter", "interview"]
    assert disparity(hiring, "positive_rate", age="40_or_over")["arises_at"] is None


def test_hiring_has_a_proxy_and_a_feedback_edge(hiring):
    inputs = hiring["inputs"]["learned_filter"]
    assert (inputs["gender"]["details"]["proxies"], inputs["age"]["details"]["proxies"]) == (["career_break"], [])
    (loop,) = findings(hiring, "feedback_loop")
    assert loop["channel"] == "learned_filter" and "from interview_scores to past_interviews" in loop["detail"]
    women = group(hiring["training_sets"][0], gender="woman")
    assert women["gap"]["high"] < 0
    assert women["training"]["numerator"] == group(hiring, gender="woman")["stages"]["interview"]["own"]["cases"]


def test_hiring_without_the_bias_has_no_disparity(tmp_path):
    fair = audited("hiring", tmp_path, "--bias", "0")
    assert fair["disparities"] and not findings(fair, "disparity")
    assert {step["change"] for one in fair["disparities"] for step in one["stages"]} == {"steady"}


def test_screening_puts_false_positives_on_one_group_and_confirmation_reduces_them(tmp_path):
    audit = audited("screening", tmp_path)
    assert disparity(audit, "fpr", neighbourhood="poor")["grows_most_at"] == "risk_model"
    poor, other = (group(audit, neighbourhood=name)["stages"] for name in ("poor", "other"))
    called, confirmed = poor["final_call"]["so_far"], poor["confirmation"]["so_far"]
    assert called["fpr"]["low"] > 2 * other["final_call"]["so_far"]["fpr"]["high"]
    assert confirmed["fp"] < called["fp"] / 10 and confirmed["tp"] >= 0.9 * called["tp"]
    assert [one["channel"] for one in findings(audit, "false_positives")] == ["confirmation"]
    assert [one["channel"] for one in findings(audit, "blended_inputs")] == ["risk_model"]
