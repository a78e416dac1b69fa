"""A small support desk: write its records, replay them, and ask questions of the ledger."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from unittest import mock

import msgspec
import polars as pl
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.gate.run import judge
from sidecar.evidence.measures.run import measure
from sidecar.runtime.replay.run import replay
from sidecar.settings import load_settings

START = datetime(2026, 3, 1, tzinfo=UTC)
SETTINGS = """
[paths.support]
requires = ["policy"]
keep = "forever"
attributes = ["region"]
score_bands = [0.5]
defers = ["triage"]
reweighting_approved_by = "data science"
audit.positive_actions = ["specialist"]

[paths.support.targets.needed]
window = "10d"
censored_by = ["general"]

[paths.support.targets.needed.sources]
helpdesk = { kind = "exposed" }
llm = { kind = "proxy", model_derived = true }
survey = { kind = "proxy" }
blind = { kind = "independent", windowed = false }
board = { kind = "adjudicated" }
"""
CATEGORY = SETTINGS.replace('window = "10d"', 'window = "10d"\ntype = "category"')
REVEALING = SETTINGS.replace("censored_by", 'revealed_by = ["specialist", "triage"]\ncensored_by')
FORGETFUL = SETTINGS.replace('"forever"', '"1d"')
SILENT = SETTINGS + 'feed = { kind = "exposed", silence = 0, silence_means = "it reports every one" }\n'


def day(number):
    return START + timedelta(days=number)


class Desk:
    def __init__(self, folder, settings=SETTINGS):
        self.folder, self.ledger, self.config = folder, folder / "ledger", folder / "sidecar.toml"
        self.records = []
        self.configure(settings)
        self.publish("1")

    def configure(self, settings):
        self.config.write_text(settings)
        self.settings = load_settings(self.config)

    def send(self, kind, at=0, **fields):
        self.records.append({"type": kind, "path": "support", "event_time": day(at).isoformat()} | fields)

    def publish(self, version, at=0, **definition):
        self.send("policy", at, policy_id="routing", policy_version=version, definition=definition)

    def decide(self, name, value=None, *, at=0, selected="specialist", score=None, region=None, **fields):
        attributes = {"region": region} if region else None
        decision = {"policy_id": "routing", "policy_version": "1", "selected": selected, "attributes": attributes}
        self.send("decision", at, decision_id=str(name), **decision | fields)
        if score is not None:
            self.recommend(name, "v1", at, score=score)
        if value is not None:
            self.outcome(name, value, at=at + 1)

    def recommend(self, name, version, at=0, **fields):
        self.send("recommendation", at, decision_id=str(name), model="router", model_version=version, **fields)

    def outcome(self, name, value, source="helpdesk", at=1, **fields):
        ids = {} if name is None else {"decision_id": str(name)}
        self.send("outcome", at, **{"target": "needed", "source": source, "value": value} | ids | fields)

    def replay(self, until=30, purge=True):
        """Without `purge` the files keep all that the engine wrote, as topics do."""
        events = self.folder / "events.jsonl"
        events.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        with nullcontext() if purge else mock.patch("sidecar.runtime.replay.join.purge"):
            replay(self.settings, [(events, None)], self.ledger, day(until))
        return self

    def cohort(self, **selection):
        return open_cohort(self.settings, self.ledger, **selection)

    def measure(self, target_policy=None, **selection):
        with self.cohort(**selection) as cohort:
            text = msgspec.json.encode(measure(cohort, target_policy))
        return json.loads(text, parse_float=lambda number: round(float(number), 10))  # Sums depend on their order.

    def check(self, name, candidate=None, baseline=None, **selection):
        with self.cohort(**selection) as cohort:
            return next(check for check in judge(cohort, candidate, baseline).checks if check.name == name)

    def run(self, command, *options):
        arguments = [command, "--config", self.config, "--ledger", self.ledger, *options]
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def exported(desk, name, *options):
    result = desk.run("export", "--out", desk.folder / name, *options)
    assert result.exit_code == 0, result.output
    manifest = json.loads((desk.folder / name / "manifest.json").read_text())
    return pl.read_parquet(desk.folder / name / "labels.parquet"), manifest


def counts(ratio):
    return ratio["numerator"], ratio["denominator"]
