import os
import shutil
from itertools import count

import pytest

from sidecar.errors import SidecarError
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.ledger import open_ledger
from sidecar.ledger.folder import reader as folder_ledger
from sidecar.ledger.folder.manifest import read_manifest
from sidecar.operate import erase
from sidecar.rules.ledger import STREAMS
from sidecar.runtime.embedded import storage
from tests.runtime.embedded.desk import Desk
from tests.runtime.embedded.test_processor import SETTINGS, Crash
from tests.runtime.http.sidecars import decision, outcome


def erasure_of(case):
    return {"type": "erasure", "path": "support", "case_id": case}


def holds_secret(folder):
    return any(b"SECRET" in file.read_bytes() for file in folder.iterdir())


def fill(desk):
    """The case c1 has a forgotten decision, an open one and an unreadable record."""
    desk.send(decision("old", case_id="c1", candidates=["SECRET"]), outcome(case_id="c1"))
    desk.wait(days=50)
    desk.send(decision("open", case_id="c1", candidates=["SECRET"]), outcome(case_id="c1"))
    desk.send(b"SECRET of c1", decision("kept", case_id="c2"), outcome(case_id="c2"))
    desk.wait(days=15)
    assert desk.training() == {"old": 1, "open": 1, "kept": 1} and holds_secret(desk.folder)


def read(desk):
    with open_ledger(desk.settings) as ledger:
        return {stream: list(ledger.records(stream)) for stream in STREAMS}


def test_no_file_holds_what_was_erased_and_the_ledger_goes_on(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        fill(desk)
        (desk.folder / "labels.jsonl").chmod(0o600)
        desk.send(erasure_of("c1"))
        assert not holds_secret(desk.folder) and desk.training() == {"kept": 1}
        assert {line["decision_id"] for line in desk.records("training") if line.get("retracted")} == {"old", "open"}
        assert (desk.folder / "labels.jsonl").stat().st_mode & 0o777 == 0o600
        desk.send(outcome(0, case_id="c2"))
    with desk:
        desk.wait(minutes=1)
        desk.send(b"SECRET of c1")
        assert not holds_secret(desk.folder) and read_manifest(desk.folder).generation == 1
    revisions = [label["revision"] for label in desk.records("labels")]
    assert revisions == list(range(1, len(revisions) + 1)) and len(revisions) >= 3


@pytest.mark.slow
def test_a_crash_at_any_step_leaves_a_whole_ledger_and_the_next_start_finishes(tmp_path, monkeypatch):
    (tmp_path / "filled").mkdir()
    with Desk(tmp_path / "filled", SETTINGS) as filled:
        fill(filled)
    kept = [label for label in filled.records("labels") if label["decision_id"] == "kept"]
    for fatal in count():
        steps = count()

        def or_crash(step, fatal=fatal, steps=steps):
            def call(*arguments):
                if next(steps) == fatal:
                    raise Crash
                return step(*arguments)

            return call

        home = shutil.copytree(tmp_path / "filled", tmp_path / str(fatal))
        with Desk(home, SETTINGS, filled.now) as desk, monkeypatch.context() as patch:
            for owner, name in ((os, "fsync"), (os, "replace"), (SqliteStore, "save"), (SqliteStore, "purge")):
                patch.setattr(owner, name, or_crash(getattr(owner, name)))
            try:
                desk.send(erasure_of("c1"))
                break
            except Crash:
                pass
        left = read(desk)
        assert [label for label in left["labels"] if label["decision_id"] == "kept"] == kept
        assert not left["journal"] or "SECRET" not in str(left)
        with desk:
            if not desk.records("journal"):
                desk.send(erasure_of("c1"))
            assert not holds_secret(desk.folder) and desk.training() == {"kept": 1}
            assert desk.records("labels") == kept and not list(desk.folder.glob(".*.jsonl.*"))
            assert [line["decision_id"] for line in desk.records("training")].count("old") == 1
    assert fatal > 15


def test_erasures_that_come_close_together_share_a_rewrite_and_are_done_only_after_it(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(*(decision(f"d{n}", case_id=f"c{n}", candidates=["SECRET"]) for n in range(20)))
        with open_ledger(desk.settings) as ledger:
            plan = erase.plan(desk.settings, ledger, "support", [f"c{n}" for n in range(20)], [])
        for record in plan.records():
            desk.send(record)
        assert not erase.wait_until_done(desk.settings, plan, 0)
        desk.wait(seconds=2)
        assert erase.wait_until_done(desk.settings, plan, 0) and not holds_secret(desk.folder)
        assert read_manifest(desk.folder).generation == 2


def test_a_reader_is_not_upset_by_a_rewrite_while_it_reads_or_opens_the_files(tmp_path, monkeypatch):
    with Desk(tmp_path, SETTINGS) as desk:
        fill(desk)
        before = read(desk)
        with open_ledger(desk.settings) as ledger:
            desk.send(erasure_of("c1"))
            assert list(ledger.records("labels")) == before["labels"]
        desk.send(decision("new"))
        desk.wait(seconds=2)

        def overtaken(folder):
            monkeypatch.undo()
            manifest = read_manifest(folder)
            desk.send(erasure_of("c2"))
            return manifest

        monkeypatch.setattr(folder_ledger, "read_manifest", overtaken)
        assert [label["decision_id"] for label in read(desk)["labels"]] == ["new"]


def test_a_state_from_before_a_rewrite_is_refused(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1"))
    older = shutil.copy(desk.folder / storage.STATE, tmp_path)
    with desk:
        desk.send(erasure_of("d1"), decision("d2"))
    shutil.copy(older, desk.folder)
    with pytest.raises(SidecarError, match="older than the ledger"):
        desk.__enter__()


def test_a_cases_withdrawal_retracts_its_forgotten_labels_and_rewrites_nothing(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        fill(desk)
        desk.send(outcome(case_id="c1", consent=False))
        assert desk.training() == {"kept": 1} and read_manifest(desk.folder).generation == 0
