"""A loan office whose cases are written out by each test, and run through the real pipeline."""

import json
from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.runtime.replay.run import replay
from sidecar.settings import load_settings

START = datetime(2025, 3, 1, tzinfo=UTC)
PATH = """
[paths.{name}]
requires = []
attributes = ["team", "town"]
score_bands = [0.5]
defers = ["refer"]
targets.default.window = "1d"
targets.default.censored_by = ["decline"]
targets.default.sources = {{ bank.kind = "exposed", bureau.kind = "independent", board.kind = "adjudicated" }}

[paths.{name}.audit]
positive_actions = ["decline"]
"""
LOANS = PATH.format(name="loans")
OPEN = LOANS.replace('targets.default.censored_by = ["decline"]\n', "")
CATEGORY = LOANS.replace("targets.default.window", 'targets.default.type = "category"\ntargets.default.window')


def loan(id, team, action="approve", truth=None, *, path="loans", day=0, source="bureau", town="north", **more):
    """`more` may hold case, score, features, twin, version, recommended, selected, threshold and reason."""
    ids = {"path": path, "decision_id": str(id), "case_id": str(more.get("case", id))}
    ids["event_time"] = (START + timedelta(days=day)).isoformat()
    chosen = {"selected": more.get("selected", action), "threshold": more.get("threshold")}
    records = [{"type": "decision", **ids, **chosen, "attributes": {"team": team, "town": town}}]
    if "selected" in more:
        records.append({"type": "action", **ids, "action": action, "reason": more.get("reason")})
    if "score" in more:
        advice = {"type": "recommendation", **ids, "model": "risk", "model_version": more.get("version", "1")}
        records.append(advice | {key: more.get(key) for key in ("score", "recommended", "features")})
        if "twin" in more:
            records.append(advice | {"shadow": True, "variant": "twin:team", "score": more["twin"]})
    if truth is not None:
        records.append({"type": "outcome", **ids, "target": "default", "source": source, "value": truth})
    return records


class Office:
    """The clock ends on day 10, so a loan of day 10 is immature."""

    def __init__(self, folder, loans, settings=LOANS):
        self.folder, self.config = folder, folder / "sidecar.toml"
        self.config.write_text(settings)
        events = folder / "events.jsonl"
        events.write_text("".join(json.dumps(record) + "\n" for records in loans for record in records))
        replay(load_settings(self.config), [(events, None)], folder / "ledger", START + timedelta(days=10, hours=1))

    def run(self, *arguments):
        return run(self.config, self.folder / "ledger", *arguments)

    def audit(self, *arguments):
        return json.loads(self.run("audit", "--json", *arguments))


def run(config, ledger, command, *arguments):
    words = [command, "--config", config, "--ledger", ledger, *arguments]
    result = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def group(audit, **key):
    (found,) = [one for one in audit["groups"] if one["group"] == key]
    return found


def gap(audit, notion, measure, team="b", within=None):
    wanted = measure, {"team": team}, within
    (found,) = [g for g in audit["notions"][notion]["gaps"] if (g["measure"], g["group"], g["within"]) == wanted]
    return found


def cells(matrix):
    return tuple(matrix[cell] for cell in ("tp", "fp", "tn", "fn"))
