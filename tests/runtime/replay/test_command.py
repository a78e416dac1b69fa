import subprocess
import sys

import pytest

from tests.rules.desk import at, settings_text
from tests.runtime.replay.files import decision, outcome, run, write


def sidecar_replay(folder, *arguments):
    command = [sys.executable, "-m", "sidecar", "replay", "--config", "sidecar.toml", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_the_summary(tmp_path):
    (tmp_path / "sidecar.toml").write_text(settings_text('requires = ["action"]'))
    actions = [decision(name, type="action", action="specialist") for name in ("d1", "d2")]
    decisions = [decision("d1"), decision("d1"), decision("d2"), decision("d3"), decision("d4", at(days=20))]
    write(tmp_path / "events.jsonl", b"garbage", *decisions, *actions, outcome("d1"), outcome("d1", at(days=21)))
    done = sidecar_replay(tmp_path, "--out", "out", "--as-of", "2025-03-21", "events.jsonl")
    assert (done.returncode, done.stderr) == (0, "")
    assert [" ".join(line.split()) for line in done.stdout.splitlines() if line] == [
        "Read 9 records: 7 accepted, 1 duplicates, 1 refused.",
        "Left out 1 that were recorded after --as-of.",
        "The clock ends at 2025-03-21T00:00:00Z.",
        "support / needed: 3 labels, 66.6% traceable",
        "unknown 1 33.3%",
        "exposed 1 33.3%",
        "unobserved 1 33.3%",
        "Still awaited: action (1)",
        "Open in quarantine: 2",
        "undecodable 1",
        "missing_action 1",
        "The ledger is in out",
    ]


def test_nearly_all_is_not_shown_as_all(tmp_path):
    records = [*(decision(number) for number in range(3000)), outcome(0, source="undeclared")]
    assert "3,000 labels, 99.9% traceable" in run(tmp_path, records).text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "arguments", "names"),
    [
        ('link_wiat = "5m"', ["--out", "out", "events.jsonl"], "paths.support.link_wiat"),
        ("", ["--out", "out", "missing.jsonl"], "missing.jsonl"),
        ("", ["--out", "out", "--as-of", "yesterday", "events.jsonl"], "--as-of"),
        ("", ["--out", "events.jsonl/out", "events.jsonl"], "events.jsonl/out"),
    ],
)
def test_a_mistake_is_named_with_exit_2_and_no_traceback(tmp_path, settings, arguments, names):
    (tmp_path / "sidecar.toml").write_text(settings_text(settings))
    write(tmp_path / "events.jsonl", decision("d1"))
    done = sidecar_replay(tmp_path, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert names in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()
