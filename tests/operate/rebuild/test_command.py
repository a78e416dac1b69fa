import subprocess
import sys

import pytest

from sidecar.errors import SidecarError
from sidecar.ledger.folder.reader import FolderLedger
from tests.operate.commands import Commands
from tests.operate.rebuild.ledgers import says
from tests.operate.rebuild.test_run import BEATS, settings
from tests.rules.desk import at
from tests.runtime.replay.files import decision, outcome, run

DIES = """
import os, pathlib, signal
replace = pathlib.Path.replace
def dying(self, target):
    if self.name == "quarantine.jsonl":
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
pathlib.Path.replace = dying
from sidecar.__main__ import main
main()
"""


@pytest.fixture
def commands(tmp_path):
    records = [*map(decision, "abc"), decision("young", at(days=40)), outcome("a", at(days=20)), *BEATS]
    run(tmp_path, records, settings=settings())
    (tmp_path / "new.toml").write_text(settings("30d", 'attributes = ["region"]'))
    return Commands(tmp_path / "new.toml", "--ledger", tmp_path / "ledger")


def test_diff_counts_each_change_with_examples_and_writes_nothing(commands, tmp_path):
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    text = commands.text("rebuild", "--diff")
    assert "support / needed: 2 of 4 labels" in text
    assert "1  exposed 0 -> exposed 1, such as a" in text
    assert "1  exposed 0 -> immature, such as young" in text
    assert "no old label of support has the attribute region" in text
    (target,) = commands.json("rebuild", "--diff")["targets"]
    assert (target["unchanged"], [change["after"]["value"] for change in target["changes"]]) == (2, [1, None])
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


def test_the_old_ledger_is_never_the_destination(commands, tmp_path):
    for out in ("ledger", "ledger/new"):
        with pytest.raises(SidecarError, match="within the old ledger"):
            commands.text("rebuild", "--out", tmp_path / out)
    assert "--diff" in commands.invoke("rebuild").output


def test_replay_of_a_ledger_or_an_archive_points_to_rebuild(commands, tmp_path):
    (part := tmp_path / "archive/labels/recorded_date=2025-03-01").mkdir(parents=True)
    (tmp_path / "archive/_archive.json").write_text("{}")
    for path in (tmp_path / "ledger", tmp_path / "ledger/labels.jsonl", tmp_path / "archive", part):
        with pytest.raises(SidecarError, match="use sidecar rebuild"):
            Commands(commands.config).text("replay", "--out", tmp_path / "out", path)


@pytest.mark.slow
def test_after_kill_9_no_half_ledger_is_read_and_a_second_run_leaves_nothing_behind(commands, tmp_path):
    words = ["rebuild", "--config", commands.config, "--ledger", tmp_path / "ledger", "--out", out := tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", DIES, *words], timeout=120).returncode == -9
    with pytest.raises(SidecarError, match="not a finished ledger"):
        FolderLedger(out)
    commands.text("rebuild", "--out", out)
    commands.text("rebuild", "--out", whole := tmp_path / "whole")
    assert says(out) == {"a": 1, "b": 0, "c": 0, "young": "immature"}
    assert {file.name for file in out.iterdir()} == {file.name for file in whole.iterdir()}
    assert all(file.read_bytes() == (whole / file.name).read_bytes() for file in out.glob("*.jsonl"))
