import json
import random

import pytest

from sidecar.errors import SidecarError
from sidecar.ledger.folder.manifest import read_manifest
from sidecar.runtime.replay import join
from sidecar.runtime.replay import run as replaying
from sidecar.settings import parse_settings
from tests.rules.desk import SILENT, at, settings_text
from tests.runtime.replay.files import SETTINGS, decision, labels, outcome, read, run, write


def month_of_traffic():
    records = []
    for n in range(60):
        records.append(decision(n, at(hours=n), case_id=n % 7))
        records.append(outcome(n, at(days=3, hours=n, minutes=1), value=n % 2))
        records.append(outcome(None, at(days=n % 30, minutes=n + 2), case_id=n % 9, source="survey"))
    return records


def test_the_order_of_lines_and_files_does_not_matter(tmp_path):
    records = sorted(month_of_traffic(), key=lambda record: record["event_time"])
    run(tmp_path, records)
    expected = read(tmp_path, "labels"), read(tmp_path, "training")
    random.Random(1).shuffle(records)
    run(tmp_path, records[:50], records[50:])
    assert (read(tmp_path, "labels"), read(tmp_path, "training")) == expected
    assert len(expected[1]) >= 60


def test_nor_does_how_much_of_the_state_fits_in_memory(tmp_path, monkeypatch):
    run(tmp_path, month_of_traffic())
    expected = labels(tmp_path)
    for name in ("_BLOCK", "_CHANGED_IN_MEMORY", "_DEADLINES_AT_ONCE"):
        monkeypatch.setattr(join, name, 2)
    run(tmp_path, month_of_traffic())
    assert labels(tmp_path) == expected


def test_ties_go_by_file_then_line(tmp_path):
    run(tmp_path, [decision("x"), decision("d1", selected="a"), decision("d1", selected="b")], [decision("d1")])
    assert labels(tmp_path)["d1"]["decision"]["selected"] == "a"
    origins = [entry["origin"] for entry in read(tmp_path, "quarantine") if entry["subject"] == "record"]
    assert origins == [{"file": str(tmp_path / "0.jsonl"), "line": 3}, {"file": str(tmp_path / "1.jsonl"), "line": 1}]


def test_the_clock_ends_with_the_data_since_silence_past_it_is_no_evidence(tmp_path):
    summary = run(tmp_path, [decision("d1"), outcome("d1", at(days=2))])
    assert summary.clock == read_manifest(tmp_path / "ledger").clock == at(days=2)
    assert labels(tmp_path)["d1"]["observation_state"] == "immature"


def test_as_of_can_move_the_clock_past_the_data_but_not_speak_for_a_source(tmp_path):
    run(tmp_path, [decision("d1")], as_of=at(days=20))
    assert labels(tmp_path)["d1"]["observation_state"] == "unobserved"
    run(tmp_path, [decision("d1")], as_of=at(days=20), settings=settings_text("requires = []", reopened=SILENT))
    assert labels(tmp_path)["d1"]["observation_state"] == "immature"


def test_as_of_goes_by_recorded_time_and_takes_what_was_recorded_at_that_instant(tmp_path):
    records = [
        decision("d1"),
        outcome("d1", at(days=1), value=1, recorded_time=at(days=20)),
        outcome("d1", at(days=2), value=0, recorded_time=at(days=20, microseconds=1)),
    ]
    summary = run(tmp_path, records, as_of=at(days=20))
    assert (labels(tmp_path)["d1"]["value"], summary.left_out) == (1, 1)


def test_a_replay_that_stops_early_writes_the_start_of_the_same_ledger(tmp_path):
    run(tmp_path, month_of_traffic())
    whole = read(tmp_path, "labels")
    run(tmp_path, month_of_traffic(), as_of=at(days=15, seconds=30))
    start = read(tmp_path, "labels")
    assert start == whole[: len(start)]
    assert start[-1]["recorded_time"] < "2025-03-16T00:00:30" < whole[len(start)]["recorded_time"]


@pytest.mark.parametrize(("late", "gaps"), [(0, []), (1, [["missing_action"]])])
def test_a_record_recorded_exactly_at_a_deadline_is_in_time(tmp_path, late, gaps):
    action = decision("d1", at(minutes=5, microseconds=late), type="action", action="specialist")
    run(tmp_path, [decision("d1"), action], settings=settings_text('requires = ["action"]'))
    assert [label["gaps"] for label in read(tmp_path, "labels")] == [*gaps, []]


def test_a_bad_line_is_quarantined_at_the_previous_lines_time_and_the_rest_goes_on(tmp_path):
    run(tmp_path, [decision("d1", at(days=1)), b"", b"{broken", decision("d2", at(days=2))])
    (entry,) = read(tmp_path, "quarantine")
    assert (entry["origin"]["line"], entry["recorded_time"], entry["record"]) == (3, "2025-03-02T00:00:00Z", "{broken")
    assert set(labels(tmp_path)) == {"d1", "d2"}


def test_a_retraction_is_a_line_of_its_own(tmp_path):
    withdrawal = outcome("d1", at(days=20), value=None, corrects="o")
    run(tmp_path, [decision("d1"), outcome("d1", event_id="o"), withdrawal])
    label, retraction = read(tmp_path, "training")
    assert label["value"] == 1
    assert retraction == {"path": "support", "decision_id": "d1", "target": "needed", "retracted": True, "format": 1}


def test_an_empty_file_gives_an_empty_ledger_with_no_clock(tmp_path):
    summary = run(tmp_path, [])
    assert (summary.clock, read(tmp_path, "labels")) == (None, [])
    assert summary.text().startswith("Read 0 records")


def test_the_folder_holds_the_ledger_and_metrics_and_no_scratch(tmp_path):
    run(tmp_path, [decision("d1"), decision("d2")])
    folder = tmp_path / "ledger"
    streams = {f"{stream}.jsonl" for stream in ("labels", "training", "quarantine", "journal")}
    assert {file.name for file in folder.iterdir()} == streams | {"metrics.prom", "ledger.json"}
    assert 'provenance_decisions_total{path="support"} 2.0' in (folder / "metrics.prom").read_text()
    assert json.loads((folder / "ledger.json").read_text())["inputs"] == [["../0.jsonl", None]]


def test_a_replay_that_fails_leaves_the_ledger_before_it(tmp_path):
    run(tmp_path, [decision("d1")])
    files = [(write(tmp_path / "new.jsonl", decision("d2")), None), (tmp_path / "gone.jsonl", None)]
    with pytest.raises(SidecarError, match=r"gone\.jsonl"):
        replaying.replay(parse_settings(SETTINGS), files, tmp_path / "ledger")
    assert set(labels(tmp_path)) == {"d1"}
    assert not list((tmp_path / "ledger").glob(".replay-*"))


@pytest.mark.parametrize(("is_input", "message"), [(True, "would be overwritten"), (False, "not part of a ledger")])
def test_a_users_file_is_never_overwritten(tmp_path, is_input, message):
    theirs = write(tmp_path / "labels.jsonl", decision("d1"))
    before = theirs.read_bytes()
    file = theirs if is_input else write(tmp_path / "events.jsonl", decision("d2"))
    with pytest.raises(SidecarError, match=message):
        replaying.replay(parse_settings(SETTINGS), [(file, None)], tmp_path)
    assert theirs.read_bytes() == before


def test_nor_is_an_embedded_sidecars_ledger(tmp_path):
    run(tmp_path, [decision("d1")])
    (tmp_path / "ledger/state.sqlite").touch()
    with pytest.raises(SidecarError, match="embedded"):
        run(tmp_path, [decision("d2")])
