"""`sidecar check`, and how it and `replay` are told their files."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.errors import SidecarError
from tests.manual import blocks

SETTINGS, PAYMENT = blocks("docs/how-to/inputs.md", "toml")[0], blocks("docs/how-to/inputs.md", "json")[0]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sidecar.toml").write_text(SETTINGS)
    Path("sample.jsonl").write_text(PAYMENT)


def run(line):
    command, *words = shlex.split(line)
    return CliRunner().invoke(cli, [command, "--config", "sidecar.toml", *words], catch_exceptions=False)


def test_check_prints_what_the_manual_shows():
    command, _, output = blocks("docs/how-to/inputs.md", "console")[0].partition("\n")
    result = run(command.removeprefix("$ sidecar "))
    assert (result.exit_code, result.output) == (0, output)


def test_check_says_why_a_sample_would_be_quarantined():
    Path("sample.jsonl").write_text(PAYMENT.replace('"R"', '"X"') + PAYMENT.replace("prod", "test") + "{\n")
    result = run("check --input scored sample.jsonl")
    assert result.exit_code == 1
    assert "line 1 item 2: quarantined as invalid. Input scored: Correct selected, from body 'verdict'" in result.output
    assert "Messages: 3.\n  Input scored left out 1 of 3 messages: 1 by filters." in result.output
    results = map(json.loads, run("check --json sample.jsonl --input scored").stdout.splitlines())
    assert [one.get("reason") for one in results] == [None, "invalid", "undecodable"]


def test_check_applies_the_paths_and_keeps_control_characters_off_the_terminal():
    record = {"type": "heartbeat", "event_time": 1772357400, "source": "\x9b2J\u202e"}
    Path("native.jsonl").write_text("\n".join(json.dumps(record | {"path": path}) for path in ("payments", "other")))
    output = run("check native.jsonl").output
    assert "line 2: quarantined as unknown_path" in output
    assert output.isascii() and r"\x9b2J" in output


def test_check_warns_of_a_misspelt_path():
    Path("sidecar.toml").write_text(SETTINGS.replace('"risk"', '"rsik"').replace('"rules" }', '"ruels" }'))
    output = run("check --input scored sample.jsonl").output
    assert "no recommendation got its score from body 'rsik'" in output
    assert "missing_policy_version" in output


def test_check_takes_a_key_and_headers():
    text = SETTINGS.replace('{ body = "txn.card" }', '{ key = "@" }').replace('body = "rules"', 'header = "x-rules"')
    Path("sidecar.toml").write_text(text)
    decision = run("check --json --key c-1 --header X-Rules=r=9 --input scored sample.jsonl").output.splitlines()[1]
    assert json.loads(decision)["record"].items() >= {"case_id": "c-1", "policy_version": "r=9"}.items()


def test_replay_joins_native_files_and_a_folder_of_exports():
    Path("sidecar.toml").write_text(blocks("docs/how-to/files.md", "toml")[0])
    native, export = blocks("docs/how-to/files.md", "csv")
    Path("events.csv").write_text("\n".join(native.splitlines()[:2]))
    Path("exports/march").mkdir(parents=True)
    Path("exports/march/closed.csv").write_text(export)
    Path("exports/_SUCCESS").write_text("done")
    assert run("replay events.csv --input=closed exports --out ledger --as-of 2026-04-01").exit_code == 0
    label = json.loads(Path("ledger/labels.jsonl").read_text().splitlines()[-1])
    assert (label["decision_id"], label["observation_state"], label["value"]) == ("007", "exposed", 1)
    [entry] = map(json.loads, Path("ledger/quarantine.jsonl").read_text().splitlines())
    assert (entry["reason"], entry["origin"]) == ("no_decision", {"file": "exports/march/closed.csv", "line": 5})


@pytest.mark.parametrize(
    ("words", "message"), [("--input other sample.jsonl", "no input 'other'"), ("gone.jsonl", "does not exist")]
)
def test_a_wrong_name_is_an_error(words, message):
    with pytest.raises(SidecarError, match=message):
        run(f"replay --out ledger {words}")


@pytest.mark.parametrize("words", ["", "--input scored", "--as-off 1 sample.jsonl"])
def test_so_is_wrong_usage(words):
    assert run(f"replay --out ledger {words}").exit_code == 2
    assert not Path("ledger").exists()
