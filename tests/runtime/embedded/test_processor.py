import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.gate.run import judge
from sidecar.ledger import open_ledger
from sidecar.rules.ledger import STREAMS
from sidecar.runtime.embedded import storage
from tests.manual import blocks
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.http.sidecars import decision, outcome

SETTINGS = blocks("docs/how-to/embedded.md", "toml")[0]


def test_a_label_matures_on_its_deadline_though_the_sidecar_was_stopped(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1", case_id="c1"), outcome(case_id="c1"))
        assert desk.labels()["d1"]["observation_state"] == "immature"
    with Desk(tmp_path, SETTINGS) as desk:
        desk.wait(days=20)
        assert desk.training() == {"d1": 1}
        assert desk.labels()["d1"]["recorded_time"].startswith("2026-03-15T01:00:00")
        with open_ledger(desk.settings, desk.folder) as ledger:
            assert ledger.clock == desk.now


class Crash(BaseException): ...


@pytest.mark.parametrize(
    "step", ["sidecar.join.stores.sqlite.SqliteStore.save", "sidecar.runtime.embedded.storage.write_manifest"]
)
def test_a_crash_between_the_steps_of_a_commit_writes_nothing_twice(tmp_path, monkeypatch, step):
    def crash(*_, **__):
        raise Crash

    with Desk(tmp_path, SETTINGS) as desk, monkeypatch.context() as patch:
        desk.send(decision("d1"))
        patch.setattr(step, crash)
        with pytest.raises(Crash):
            desk.send(decision("d2"))
        assert b'"d2"' in (desk.folder / "labels.jsonl").read_bytes() and list(desk.labels()) == ["d1"]
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d2"))
    lines = map(json.loads, (desk.folder / "labels.jsonl").read_text().splitlines())
    assert [(line["decision_id"], line["revision"]) for line in lines] == [("d1", 1), ("d2", 1)]


def test_the_clock_does_not_follow_the_time_of_day_backwards(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.wait(hours=1)
        desk.wait(hours=-1)
        desk.send(decision("d1"))
        assert desk.labels()["d1"]["decision"]["recorded_time"] == "2026-03-01T01:00:00.000001Z"


def test_open_decisions_keep_their_window_through_changes_of_settings(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("old"))
    for _ in range(2):
        with Desk(tmp_path, SETTINGS.replace("14d", "1d"), START + timedelta(seconds=1)) as desk:
            desk.send(decision("new"), outcome(decision_id="new"), outcome(decision_id="old"))
    with Desk(tmp_path, SETTINGS.replace("support", "other")) as desk:
        desk.wait(days=2)
        assert desk.training() == {"new": 1}
        desk.wait(days=13)
        assert desk.training() == {"new": 1, "old": 1}


@pytest.mark.slow
def test_the_gate_blocks_until_a_change_of_rules_has_reached_every_label(tmp_path, monkeypatch):
    def blocking(**selection):
        with open_cohort(desk.settings, **selection) as cohort:
            return [name for name in judge(cohort).blocking if name == "revision_pending"]

    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(*(one for n in range(3) for one in (decision(f"d{n}"), outcome(decision_id=f"d{n}"))))
        desk.wait(days=15)
        assert blocking() == []
    monkeypatch.setattr("sidecar.runtime.embedded.processor._DEADLINES_AT_ONCE", 2)
    with Desk(tmp_path, SETTINGS.replace("exposed", "proxy"), desk.now) as desk:
        assert blocking() == ["revision_pending"]
        desk.wait(seconds=1)
        assert blocking() == ["revision_pending"] and blocking(as_of=desk.now - timedelta(hours=1)) == []
        while desk.processor.is_sweeping:
            desk.wait(seconds=1)
        desk.wait(seconds=1)
        assert blocking() == [] and desk.training() == {}


def test_a_folder_is_for_one_sidecar_at_a_time(tmp_path):
    with Desk(tmp_path, SETTINGS), pytest.raises(SidecarError, match="another sidecar"):
        Desk(tmp_path, SETTINGS).__enter__()


def _newer_format(folder, _):
    with closing(sqlite3.connect(folder / storage.STATE)) as db, db:
        db.execute("UPDATE state SET value = ? WHERE key = ?", (b'{"format":3}', b"#checkpoint"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder, _: (folder / storage.STATE).unlink(), "not its state"),
        (lambda folder, older: shutil.copy(older, folder), "older than the ledger"),
        (lambda folder, _: (folder / "training.jsonl").write_text(""), "shorter"),
        (_newer_format, "upgrade"),
    ],
)
def test_a_ledger_that_does_not_match_its_state_is_refused_and_left_alone(tmp_path, damage, message):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1"), outcome(decision_id="d1"))
    older = shutil.copy(desk.folder / storage.STATE, tmp_path)
    with desk:
        desk.wait(days=15)
    labels = (desk.folder / "labels.jsonl").read_bytes()
    damage(desk.folder, older)
    with pytest.raises(SidecarError, match=message):
        desk.__enter__()
    assert (desk.folder / "labels.jsonl").read_bytes() == labels


def restored(sample, home):
    """A folder that the first release wrote. Its state is kept as SQL text."""
    folder = shutil.copytree(Path(__file__).with_name(sample), home / "ledger")
    with closing(sqlite3.connect(folder / storage.STATE)) as db:
        db.executescript((folder / "state.sql").read_text())
    (folder / "state.sql").unlink()
    return folder


def test_a_folder_of_format_1_is_carried_on(tmp_path):
    """In the sample, d1 of case c1 is open."""
    before = (restored("format_1", tmp_path) / "labels.jsonl").read_bytes()
    with Desk(tmp_path, SETTINGS, START + timedelta(days=1)) as desk:
        desk.send(outcome(case_id="c1"))
        desk.wait(days=14)
        assert desk.training() == {"d1": 1}
        first, *later = labels = desk.records("labels")
        assert [label["revision"] for label in labels] == list(range(1, len(labels) + 1))
        assert len(later) >= 2 and first["rules"] not in {label["rules"] for label in later}
        assert (desk.folder / "labels.jsonl").read_bytes().startswith(before)
    with open_cohort(desk.settings) as cohort:
        assert cohort.size == 1 and set(judge(cohort).blocking) <= {"nothing_to_learn"}


def test_a_folder_of_format_1_loses_what_it_had_erased_at_the_next_start(tmp_path):
    """The case c1 was erased, with a forgotten decision and an unreadable record. A forgotten label has the text NA."""
    folder = restored("format_1_erased", tmp_path)
    assert [stream for stream in STREAMS if b"SECRET" not in (folder / f"{stream}.jsonl").read_bytes()] == ["journal"]
    with Desk(tmp_path, SETTINGS, START + timedelta(days=51)) as desk:
        assert not any(b"SECRET" in file.read_bytes() for file in folder.iterdir())
        desk.send(outcome(case_id="c2"))
        desk.wait(days=14)
        assert desk.training() == {"text": "NA", "kept": 1}
    with open_cohort(desk.settings) as cohort:
        assert cohort.size == 2 and "wrong_value_type" in judge(cohort).blocking
