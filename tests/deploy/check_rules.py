"""The alerts, their routing and their runbooks."""

import re

import pytest

from tests.deploy.files import DEPLOY, ROOT, RULE_FILES, load, rule_groups, rules, run

STORIES = sorted((DEPLOY / "prometheus/tests").glob("*.yml"))
ALERTS = {rule["alert"]: rule for rule in rules() if "alert" in rule}
ALERTMANAGER = DEPLOY / "alertmanager/example.yml"


def test_promtool_accepts_the_rules():
    assert run("promtool", "check", "rules", "--lint-fatal", *RULE_FILES).count("SUCCESS") == len(RULE_FILES)


@pytest.mark.parametrize("stories", STORIES, ids=lambda path: path.stem)
def test_promtool_stories(stories):
    assert "SUCCESS" in run("promtool", "test", "rules", stories)


@pytest.mark.parametrize("alert", ALERTS)
def test_a_story_shows_the_alert_silent_then_firing_then_resolved(alert):
    courses = [
        [bool(step.get("exp_alerts")) for step in story.get("alert_rule_test", []) if step["alertname"] == alert]
        for path in STORIES
        for story in load(path)["tests"]
    ]
    assert [False, True, False] in courses


@pytest.mark.parametrize("alert", ALERTS)
def test_the_alert_has_a_runbook_and_is_in_the_manual(alert):
    runbook = (ROOT / ALERTS[alert]["annotations"]["runbook"]).read_text()
    assert re.findall(r"^#+ (.+)", runbook, re.M) == [alert, "Meaning", "Impact", "Diagnosis", "Mitigation"]
    assert f"runbooks/{alert}.md" in (ROOT / "docs/how-to/operations.md").read_text()


def test_the_prometheus_rule_holds_the_same_rules():
    copy = load(ROOT / "k8s/components/monitoring/prometheus-rule.yaml")
    assert copy["spec"]["groups"] == rule_groups(), "run `make rules`"


@pytest.mark.parametrize("config", [ALERTMANAGER, DEPLOY / "compose/alertmanager.yml"], ids=["example", "compose"])
def test_amtool_accepts_the_configuration(config):
    assert "SUCCESS" in run("amtool", "check-config", config)


def test_pages_go_to_the_pager_and_the_rest_to_tickets():
    def receiver(severity):
        return run("amtool", "config", "routes", "test", f"--config.file={ALERTMANAGER}", f"severity={severity}")

    severities = {rule["labels"]["severity"] for rule in rules() if "alert" in rule}
    assert {severity: receiver(severity).strip() for severity in severities} == {"page": "pager", "ticket": "tickets"}
    assert set(re.findall(r"Provenance\w+", ALERTMANAGER.read_text())) <= set(ALERTS)
