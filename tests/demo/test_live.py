import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.demo.live import Traffic
from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.gate.run import judge
from sidecar.settings import parse_settings
from tests.live import Deployment
from tests.rules.desk import START, at, settings_text
from tests.runtime.replay.files import labels, read, run
from tests.services import wait_for

SETTINGS = CliRunner().invoke(cli, ["demo", "--settings"]).output


def traffic(seconds, start=START, **options):
    desk = Traffic(parse_settings(SETTINGS), start, **options)
    times = [start + timedelta(seconds=second) for second in range(seconds)]
    return [record | {"recorded_time": now} for now in times for record in desk.due(now)]


def test_labels_mature_within_two_minutes_and_nothing_is_quarantined(tmp_path):
    records = traffic(120)
    run(tmp_path, records, settings=SETTINGS)
    states = {label["observation_state"] for label in labels(tmp_path).values()}
    assert states >= {"immature", "exposed", "independent", "censored"}
    assert read(tmp_path, "quarantine") == []
    assert all(record["event_time"] <= record["recorded_time"] for record in records)


@pytest.mark.slow
@pytest.mark.parametrize(("biased", "blocking"), [(False, []), (True, ["routine_labels_biased"])])
def test_the_gate_lets_the_traffic_be_trained_on_unless_it_is_biased(tmp_path, biased, blocking):
    run(tmp_path, traffic(240, biased=biased), settings=SETTINGS)
    (ledger,) = (file.parent for file in tmp_path.rglob("labels.jsonl"))
    with open_cohort(parse_settings(SETTINGS), ledger, latest=timedelta(minutes=10)) as cohort:
        assert judge(cohort).blocking == blocking


def test_the_heartbeats_leave_no_hole_even_when_they_are_further_apart_than_max_pause(tmp_path):
    run(tmp_path, traffic(21), settings=SETTINGS.replace('max_pause = "15s"', 'max_pause = "1s"'))
    (metrics,) = (file.read_text() for file in tmp_path.rglob("metrics.prom"))
    assert 'provenance_source_max_pause_seconds{path="support",source="reopened"} 1.0\n' in metrics
    assert 'provenance_source_uncovered_seconds{path="support",source="reopened"} 0.0\n' in metrics


def test_a_restart_reuses_no_id_and_can_drop_the_policy_version(tmp_path):
    run(tmp_path, traffic(5), traffic(20, at(seconds=5), names_version=False), as_of=at(seconds=18), settings=SETTINGS)
    assert {entry["reason"] for entry in read(tmp_path, "quarantine")} == {"missing_policy_version"}


def test_it_needs_the_desks_path():
    with pytest.raises(SidecarError, match="sidecar demo --settings"):
        Traffic(parse_settings(settings_text()), START)


@pytest.mark.parametrize("options", [["--live"], ["--drop-policy-version"], ["--biased"], ["--config", "sidecar.toml"]])
def test_options_that_go_together(options):
    result = CliRunner().invoke(cli, ["demo", *options])
    assert result.exit_code == 2 and "--live" in result.output


def test_it_produces_to_kafka_until_sigterm(tmp_path, kafka, prefix):
    live = Deployment(tmp_path, SETTINGS, kafka.bootstrap, "redis://unused", prefix)
    live.create_inputs()
    command = [sys.executable, "-m", "sidecar", "demo", "--live", "--config", live.config]
    with subprocess.Popen(command, env=os.environ | live.environment, stdout=subprocess.PIPE, text=True) as desk:
        try:
            wait_for(lambda: list(live.messages("actions")), 60, "the first action")
        finally:
            desk.send_signal(signal.SIGTERM)
        output = desk.communicate(timeout=30)[0]
    counts = [
        len(list(live.messages(name))) for name in ("recommendations", "decisions", "actions", "outcomes", "policies")
    ]
    assert (desk.returncode, output.splitlines()[-1]) == (0, f"Produced {sum(counts):,} records.")
    assert all(counts)
