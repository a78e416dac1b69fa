import json

import pytest

from sidecar.errors import SidecarError
from sidecar.ledger import open_ledger
from tests.evidence.desk import SETTINGS, day
from tests.ledger.published import busy


def read(desk, stream, *as_of, **wanted):
    with open_ledger(desk.settings, desk.ledger) as ledger:
        return list(ledger.records(stream, *as_of, **wanted))


def test_records_are_read_as_of_a_time_and_erasures_whenever_they_were_made(desk):
    busy(desk).replay(30)
    assert [label["value"] for label in read(desk, "labels", day(15), decision_id="0")] == [None, None, 0]
    assert read(desk, "labels", decision_id="0")[-1]["observation_state"] == "unobserved"
    assert read(desk, "quarantine", day(15))
    desk.replay(40, purge=False)
    for stream in ("labels", "training"):
        assert {record["decision_id"] for record in read(desk, stream, day(18))} == set(map(str, {*range(12)} - {2, 3}))
    assert read(desk, "quarantine", day(15)) == []


def test_erasing_a_case_hides_a_decision_that_was_already_forgotten(desk):
    desk.configure(SETTINGS.replace('"forever"', '"1d"'))
    desk.decide("old", 1, case_id="person")
    desk.outcome("old", [])
    desk.send("erasure", 25, case_id="person")
    assert read(desk.replay(24), "quarantine")
    assert read(desk.replay(purge=False), "labels") == read(desk, "quarantine") == []


@pytest.mark.slow
def test_what_a_writer_has_not_committed_is_not_read(desk):
    before = busy(desk).replay().measure()
    with (desk.ledger / "labels.jsonl").open("a") as file:
        file.write('{"path": "supp')
    assert desk.measure() == before


def test_an_open_ledger_is_unchanged_by_a_new_replay(desk):
    expected = read(busy(desk).replay(), "labels")
    with open_ledger(desk.settings, desk.ledger) as ledger:
        desk.replay(2)
        assert list(ledger.records("labels")) == expected


@pytest.mark.slow
def test_the_three_streams_alone_are_a_ledger_however_they_were_saved(desk):
    before = busy(desk).replay().measure(as_of=day(20))
    for name in ("ledger.json", "journal.jsonl"):
        (desk.ledger / name).unlink()
    labels = desk.ledger / "labels.jsonl"
    labels.write_text("\r\n\r\n".join(reversed(labels.read_text().splitlines())), encoding="utf-8-sig")
    assert desk.measure() == before


def test_with_no_kafka_the_embedded_folder_is_read(desk):
    with pytest.raises(SidecarError, match="give --ledger DIR, or set kafka"):
        open_ledger(desk.settings)
    with open_ledger(desk.replay().settings) as ledger:
        assert ledger.clock == day(30)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format version 2"),
        ({"revision": "one"}, "record 1 of labels is damaged"),
        ({"recorded_time": None}, "record 1 of labels is damaged"),
        ({"decision_time": "soon"}, "the label of decision a is damaged"),
        ({"observation_state": "fine"}, "the label of decision a is damaged"),
        ({"value": {}}, "the label of decision a is damaged"),
    ],
)
def test_a_label_that_cannot_be_understood_is_refused(desk, change, message):
    desk.decide("a", 1)
    label = read(desk.replay(), "labels")[-1]
    (desk.ledger / "ledger.json").unlink()
    (desk.ledger / "labels.jsonl").write_text(json.dumps(label | change))
    with pytest.raises(SidecarError, match=message):
        desk.measure()


def test_a_file_that_is_cut_short_and_a_folder_that_is_no_ledger_are_refused(desk):
    labels = busy(desk).replay().ledger / "labels.jsonl"
    labels.write_bytes(b"".join(labels.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(SidecarError, match="is cut short"):
        desk.measure()
    with pytest.raises(SidecarError, match="is not a ledger"):
        open_ledger(desk.settings, desk.folder)
