"""A question reads only its period, from typed columns. It must answer as if it had read every record."""

import dataclasses
from contextlib import nullcontext
from unittest import mock

import msgspec
import polars as pl
import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.current import naive
from sidecar.evidence.export import DATA, export
from sidecar.evidence.gate.run import CHECKS
from sidecar.evidence.measures.run import measure
from sidecar.ledger import open_ledger
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.reader import ArchiveLedger
from sidecar.ledger.archive.tables import Archive
from sidecar.ledger.holds import HoldHistory, Misplaced
from sidecar.operate.deployment import Deployment
from sidecar.operate.explain.run import explain
from sidecar.rules.codes import Holder
from sidecar.rules.holds import after
from sidecar.rules.ledger import STREAMS
from sidecar.rules.records import Hold
from tests.evidence.desk import day
from tests.evidence.untidy import rounded, untidy_desk

pytestmark = pytest.mark.slow


class ArchiveAndTail(ArchiveLedger):
    """The last quarter of each stream is not archived."""

    def __init__(self, folder, out):
        archive, self._tails = Archive.create(Location.folder(out), topic_ids={}), {}
        for stream in STREAMS:
            lines = list(folder.lines(stream))
            archive.copy(stream, lines[: (cut := len(lines) * 3 // 4)], {}, "the folder")
            self._tails[stream] = lines[cut:]
        archive.set_clock(folder.clock, 0)
        super().__init__(Archive(Location.folder(out)))

    def tail(self, stream):
        return iter(self._tails[stream])


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return untidy_desk(tmp_path_factory.mktemp("untidy"), seed=1)


@pytest.fixture(scope="module")
def ledgers(desk):
    with open_ledger(desk.settings, desk.ledger) as folder, ArchiveAndTail(folder, desk.folder / "archive") as archive:
        assert folder.erasures.decisions and folder.erasures.cases and folder.erasures.shared
        yield folder, archive


def said(answer):
    return rounded(msgspec.json.encode(answer))


@pytest.mark.parametrize(
    "selection",
    [{"start": day(1), "end": day(2.5)}, {"start": day(17), "as_of": day(21)}],
    ids=["some days", "earlier as-of"],
)
def test_an_archive_with_a_tail_answers_as_the_folder_does(desk, ledgers, selection, tmp_path):
    def answers(ledger):
        with open_cohort(desk.settings, ledger, path="desk", **selection) as cohort:
            assert cohort.size
            measures, manifest = measure(cohort), export(cohort, tmp_path, CHECKS, "a test", "8", "7")
        rows = pl.read_parquet(tmp_path / DATA).with_columns(pl.col("weight").round(9)).to_dicts()
        return said(measures), said(manifest | {"files": None}), rows

    folder, archive = map(answers, ledgers)
    assert archive == folder and folder[1]["gate"]["checks"] and folder[2]


@pytest.mark.parametrize("as_of", [day(4.2), day(18), None])
def test_a_period_has_the_labels_and_weights_that_the_whole_ledger_has_for_it(desk, ledgers, as_of):
    labels = """SELECT decision_id, case_id, decision_time, observation_state, ineligible, round(weight, 9) AS weight,
        round(independent_weight, 9) AS independent_weight FROM cohort ORDER BY ALL"""
    folder, archive = ledgers
    with open_cohort(desk.settings, folder, path="desk", as_of=as_of) as cohort:
        whole = cohort.rows(labels)
    assert any("no_consent" in row["ineligible"] for row in whole) and any(row["weight"] % 1 for row in whole)
    for first, last in ((0, 1), (2, 3.995), (16, 17)):
        with open_cohort(desk.settings, archive, path="desk", as_of=as_of, start=day(first), end=day(last)) as cohort:
            expected = [row for row in whole if naive(day(first)) <= row["decision_time"] < naive(day(last))]
            assert cohort.rows(labels) == expected


@pytest.mark.parametrize("as_of", [day(2), day(18), None])
def test_an_archive_with_a_tail_explains_as_the_folder_does(desk, ledgers, as_of):
    def explanations(ledger):
        found = []
        with mock.patch.object(Deployment, "ledger", lambda _: nullcontext(ledger)):
            for name in ("moved-0", "moved-2", "shared", "c1", "c2-0", "c3-0", "c4-0", "c5-0", "c6-0", "nobody"):
                try:
                    found.append(said(explain(Deployment(desk.settings, desk.ledger), name, None, None, as_of)))
                except SidecarError as error:
                    found.append(str(error).replace(ledger.name, ""))
        return found

    folder, archive = map(explanations, ledgers)
    assert archive == folder and sum(isinstance(one, list) for one in folder) > 2


@pytest.mark.parametrize("released", [False, True])
def test_a_hold_finds_the_same_labels_to_move_in_an_archive_with_a_tail(desk, ledgers, released):
    hold = Hold(day(30), None, "needed", day(1), day(18), Holder.OPERATOR, None, "a test")
    history = HoldHistory([hold], [] if released else after([], hold))

    def to_move(ledger):
        with mock.patch.object(Misplaced, "_training_rows", return_value={}) if released else nullcontext():
            misplaced = Misplaced(ledger, desk.settings.rulebook().paths["desk"], "needed", history)
        return misplaced.to_retract, dict(misplaced.labels_to_restore())

    folder, archive = map(to_move, ledgers)
    assert archive == folder and folder[released] and not folder[not released]


def test_a_recent_cohort_opens_no_file_of_labels_that_were_settled_before_it(desk, ledgers, monkeypatch):
    _, archive = ledgers
    # Finding what an erasure or a withdrawal covers does take a search of every file's hashed ids.
    assert archive.erasures
    monkeypatch.setattr("sidecar.evidence.current.read_withdrawals", lambda *_: [])
    opened = []

    def watched(file):
        return dataclasses.replace(file, open=lambda: opened.append(file) or file.open())

    files = {stream: archive.archived(stream) for stream in STREAMS}
    files["labels"] = list(map(watched, files["labels"]))
    chosen = {"path": "ads", "target": "click", "start": day(17), "end": day(18)}
    with mock.patch.object(archive, "archived", files.get), open_cohort(desk.settings, archive, **chosen) as cohort:
        assert cohort.size
    assert {file.partition["path"] for file in opened} == {"ads"}
    assert min(file.partition["decision_date"] for file in opened) >= day(15).date().isoformat()
