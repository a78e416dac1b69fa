"""Archives that are filled from a replay's folder, with no Kafka."""

import json
import random

import pytest
from deltalake import DeltaTable

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.ledger import open_ledger
from sidecar.ledger.archive import current
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.purging import purge
from sidecar.ledger.archive.tables import CURRENT, Archive
from sidecar.rules.ledger import STREAMS, JournalEntry, to_json
from sidecar.settings import parse_settings
from tests.evidence.desk import FORGETFUL, SETTINGS, day
from tests.ledger.archive.archives import KEPT, held, rows
from tests.manual import blocks

pytestmark = pytest.mark.slow


class Filled:
    def __init__(self, desk, settings):
        desk.configure(settings + KEPT)
        self.desk, self.sent = desk, dict.fromkeys(STREAMS, 0)
        self.archive = Archive.create(Location.of(desk.settings), {})

    def advance(self, until):
        self.desk.replay(until, purge=False)
        for stream in STREAMS:
            lines = (self.desk.ledger / f"{stream}.jsonl").read_bytes().splitlines()
            self.sent[stream] += self.archive.copy(stream, lines[self.sent[stream] :], {}, "the folder")
            self.archive.table(stream).compact()
        self.archive.set_clock(day(until), 0)
        purge(self.archive)
        current.refresh(self.archive, self.desk.settings.rulebook(), self.desk.settings.archive.current_every)
        return self


def test_current_labels_follow_moves_reused_ids_withdrawals_and_erasures(desk):
    chance = random.Random(7)
    for name in range(30):
        at = chance.randrange(1, 5)
        desk.recommend(name, "v1", at - 0.0001, score=0.5)  # Its decision is on the next date.
        late = day(at + chance.choice([0, 3])).isoformat()
        desk.decide(name, name % 2, at=at, case_id=f"case-{name // 3}", recorded_time=late)
        if name % 5 == 0:
            desk.decide(name, 1 - name % 2, at=at + 20, case_id=f"other-{name}")
    desk.outcome(1, 1, at=19, consent=False)
    desk.outcome(None, 1, at=19, consent=False, case_id="case-2")
    desk.send("erasure", 38, case_id="case-3")
    desk.send("erasure", 38, decision_id="20")
    filled, names = Filled(desk, FORGETFUL), ["decision_id", "observation_state", "value", "eligible", "ineligible"]
    for until in (2, 5, 18, 19.5, 36, 40):
        filled.advance(until)
        with open_cohort(desk.settings, desk.ledger) as cohort:
            expected = cohort.rows(f"SELECT {', '.join(names)}, epoch(decision_time) AS at FROM cohort")
        labels = rows(desk, CURRENT)
        found = [{name: row[name] for name in names} | {"at": row["decision_time"].timestamp()} for row in labels]
        assert sorted(map(repr, found)) == sorted(map(repr, expected))
        assert all(row["decision_date"] == row["decision_time"].date() for row in labels)
    assert sum("no_consent" in row["ineligible"] for row in labels) >= 2 and len(labels) == 31
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)
    assert all(len(files) == 1 for files in filled.archive.table("labels").partitions())

    files = filled.archive.table(CURRENT).files
    assert [one.key for one in filled.advance(41).archive.table(CURRENT).files] == [one.key for one in files]
    stamp = DeltaTable(desk.folder / "archive/delta/current_labels").transaction_version("sidecar.clock")
    assert stamp == day(41).timestamp() * 1e6


def test_an_erasure_reaches_the_files_that_were_purged_before_it(desk):
    for name in "abc":
        desk.decide(name, 1, case_id=f"case-{name}")
    desk.send("erasure", 20, case_id="case-a")
    filled = Filled(desk, FORGETFUL).advance(30)
    entry = JournalEntry(type="erasure", event_time=day(30), recorded_time=day(30), path="support", case_id="case-b")
    filled.archive.copy("journal", [to_json(entry)], {}, "a test")
    for _ in ("before the purge", "after it"):
        with open_cohort(desk.settings, desk.folder / "archive") as cohort:
            assert cohort.rows("SELECT decision_id FROM cohort") == [{"decision_id": "c"}]
        purge(filled.archive)
    assert {row["decision_id"] for row in rows(desk, "labels")} == {"c"}


def test_the_size_of_a_batch_changes_no_answer(desk, monkeypatch):
    for name in range(7):
        desk.decide(name, name % 2, at=name / 4, score=name / 7)
    Filled(desk, SETTINGS).advance(30)
    expected = desk.measure(), desk.run("explain", "2").stdout
    desk.ledger = desk.folder / "archive"
    monkeypatch.setattr("sidecar.evidence.scratch._BATCH_ROWS", 3)
    monkeypatch.setattr("sidecar.ledger.row_groups._FEW", 3)
    assert (desk.measure(), desk.run("explain", "2").stdout) == expected and "exposed" in expected[1]


def test_a_hold_marks_current_labels_and_changes_nothing_else(desk, monkeypatch, capsys):
    for at in (1, 2.25, 2.75):
        desk.decide(at, 1, at=at)
    filled = Filled(desk, SETTINGS)
    monkeypatch.chdir(desk.folder)
    order = {"path": "support", "target": "needed", "by": "operator", "reason": "checking", "since": day(2.5)}
    for kind, at, on_hold in (("hold", 20, ["2.75"]), ("release", 30, [])):
        filled.advance(at - 1)
        entry = JournalEntry(type=kind, event_time=day(at), recorded_time=day(at), event_id=kind, **order)
        filled.archive.copy("journal", [to_json(entry)], {}, "a test")
        filled.advance(at)
        assert [row["decision_id"] for row in rows(desk, CURRENT) if row["on_hold"]] == on_hold
        assert [row["eligible"] for row in rows(desk, CURRENT)] == [True] * 3
    for example in blocks("docs/how-to/archive.md", "python"):
        exec(example.replace("/data/archive", "archive"), {})
        assert "2.75" in capsys.readouterr().out


def test_current_labels_can_wait_for_a_later_run(desk):
    desk.decide("a", 1)
    filled = Filled(desk, SETTINGS)
    desk.configure(SETTINGS + KEPT + 'current_every = "20d"')
    for until, state in ((2, "immature"), (21, "immature"), (22, "exposed")):
        filled.advance(until)
        assert [row["observation_state"] for row in rows(desk, CURRENT)] == [state]


def test_the_names_of_paths_stay_text(desk):
    desk.decide("d", 1)
    line = (desk.replay().ledger / "labels.jsonl").read_text().splitlines()[0]
    names = ["007", "7", "../up", "a/b=c", "a%2Fb=c", "null", "__HIVE_DEFAULT_PARTITION__", " ", "'\"", "界" * 200]
    desk.configure(SETTINGS + KEPT)
    archive = Archive.create(Location.of(desk.settings), {})
    archive.copy("labels", [json.dumps(json.loads(line) | {"path": name}).encode() for name in names], {}, "a test")
    archive.table("labels").vacuum(0)
    DeltaTable(desk.folder / "archive/delta/labels").create_checkpoint()
    with open_ledger(desk.settings, desk.folder / "archive") as ledger:
        assert [file.partition["path"] for file in ledger.archived("labels")] == names
        assert [json.loads(line)["path"] for line in ledger.lines("labels")] == names
    assert sorted(row["path"] for row in rows(desk, "labels")) == sorted(names)


def test_a_writer_that_has_been_overtaken_deletes_nothing_of_the_other(desk):
    desk.decide("a", 1)
    filled = Filled(desk, SETTINGS)
    location = filled.archive.location
    overtaken = Archive(location).table("labels")
    filled.advance(30)
    with pytest.raises(SidecarError, match="another `sidecar archive`"), location.failures("write"):
        overtaken.vacuum(0)
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)


def test_a_table_that_another_program_has_rewritten_is_refused(desk):
    desk.decide("a", 1)
    desk.decide("b", 1)
    Filled(desk, SETTINGS).advance(30)
    DeltaTable(desk.folder / "archive/delta/labels").delete("decision_id = 'a'")
    with pytest.raises(SidecarError, match="another program has written"):
        held(desk, desk.folder / "archive")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('location = "gs://bucket"', "give a folder, or s3://"),
        ('location = "s3://bucket/../other"', "give a folder, or s3://"),
        ('access_key_id = "a"', "give both"),
        ('endpoint = "http://127.0.0.1:1"', "give both"),
    ],
)
def test_unclear_settings_are_refused(keys, complaint):
    with pytest.raises(SidecarError, match=complaint):
        parse_settings(f"{SETTINGS}[archive]\n{keys}").archive.read_keys()
