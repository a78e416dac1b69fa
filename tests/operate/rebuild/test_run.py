"""What stands through a rebuild, and what becomes of a label where the old ledger lacks something."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sidecar.errors import SidecarError
from sidecar.rules import limits
from tests.operate.rebuild.ledgers import differences, final, lines, open_entries, rebuilt, says, training
from tests.rules.desk import START, at
from tests.runtime.embedded.desk import Desk
from tests.runtime.replay.files import decision, outcome, run

SOURCE = 'sources.helpdesk = { kind = "exposed", silence = 0, silence_means = "all are reported", max_pause = "30d" }'
REDACTED = "[privacy]\nredact_quarantine = true"


def settings(window="10d", path="", more="", target=""):
    return f"""
        [paths.support]
        requires = []
        keep = "5d"
        {path}
        [paths.support.targets.needed]
        window = "{window}"
        {target}
        {SOURCE}
        {more}
    """


def beat(time=None, **fields):
    return {"type": "heartbeat", "path": "support", "source": "helpdesk", "event_time": time} | fields


BEATS = [beat(at(days=day)) for day in range(1, 60, 5)]
ESCALATED = f'[paths.support.targets.escalated]\nwindow = "10d"\n{SOURCE}'


@pytest.fixture
def old(tmp_path):
    def make(*records, text=settings(), beats=BEATS):  # noqa: B008
        run(tmp_path, [*records, *beats], as_of=at(days=60), settings=text)
        return tmp_path / "ledger"

    return make


def test_a_longer_window_takes_the_outcomes_that_came_after_their_decision_was_forgotten(old):
    late = [outcome("a", at(days=20)), outcome(None, at(days=25), case_id="of-b")]
    ledger = old(decision("a"), decision("b", case_id="of-b"), decision("c"), *late)
    before = {file: file.read_bytes() for file in ledger.iterdir()}
    new = rebuilt(ledger, settings("30d"))
    assert (says(ledger), says(new)) == ({"a": 0, "b": 0, "c": 0}, {"a": 1, "b": 1, "c": 0})
    assert final(new)["support", "a", "needed", 1]["outcomes"][0]["recorded_time"] == "2025-03-21T00:00:00Z"
    assert open_entries(new) == []
    assert {file: file.read_bytes() for file in ledger.iterdir()} == before


def test_a_longer_window_has_no_value_where_its_source_was_down(old):
    down = beat(at(days=22), type="outage", since=at(days=21))
    ledger = old(decision("a"), down)
    assert (says(ledger), says(rebuilt(ledger, settings("30d")))) == ({"a": 0}, {"a": ["feed_outage"]})


def test_an_orphan_whose_original_was_not_kept_gives_a_gap_only_once_it_could_count(old):
    ledger = old(decision("a"), decision("b"), outcome("a", at(days=20)), text=settings(more=REDACTED))
    assert differences(ledger, rebuilt(ledger, settings(more=REDACTED))) == []
    assert says(rebuilt(ledger, settings("30d", more=REDACTED))) == {"a": ["unusable_record"], "b": 0}


def test_an_orphan_of_a_source_that_sends_corrections_gives_a_gap(old):
    withdrawn = [outcome("a", at(days=20), event_id="1"), outcome("a", at(days=21), corrects="1", value=None)]
    corrected = [outcome("b", event_id="2"), outcome("b", at(days=1), corrects="2", value=0)]
    ledger = old(decision("a"), decision("b"), *withdrawn, *corrected)
    assert says(rebuilt(ledger, settings("30d"))) == {"a": ["unusable_record"], "b": 0}


@pytest.mark.parametrize(("privacy", "expected"), [("", 1), (REDACTED, ["unusable_record"])])
def test_a_new_target_takes_the_outcomes_that_were_refused(old, privacy, expected):
    ledger = old(
        decision("a"), decision("b"), outcome("a", at(days=2), target="escalated"), text=settings(more=privacy)
    )
    new = rebuilt(ledger, settings(more=f"{ESCALATED}\n{privacy}"), trust_silence=bool(privacy))
    assert says(new, "escalated") == {"a": expected, "b": 0}


def test_a_new_target_does_not_read_silence_from_before_its_first_outcome(old):
    ledger = old(decision("a"), decision("b", at(days=40)), outcome("b", at(days=41), target="escalated"))
    with pytest.raises(SidecarError, match="no outcome of support / escalated from helpdesk before 2025-04-11"):
        rebuilt(ledger, settings(more=ESCALATED))
    assert says(rebuilt(ledger, settings(more=ESCALATED), trust_silence=True), "escalated") == {"a": 0, "b": 1}


def test_a_refused_value_counts_once_it_fits(old):
    ledger = old(decision("a"), outcome("a", value=3), text=settings(target='type = "binary"'))
    assert (says(ledger), says(rebuilt(ledger, settings()))) == ({"a": ["unusable_record"]}, {"a": 3})


def test_a_record_that_was_kept_in_part_or_had_no_time_keeps_its_gap(old):
    large = outcome("a", event_id="x" * limits.RECORD_BYTES)
    ledger = old(decision("a"), decision("b"), large, beat(at(days=50)), outcome("b", "yesterday"))
    new = rebuilt(ledger, settings("12d"))
    assert says(new) == says(ledger) == {"a": ["unusable_record"], "b": ["unusable_record"]}
    assert {label["value"] for label in lines(new, "labels")} == {None}


def test_a_label_that_was_written_without_its_evidence_keeps_its_gap(old, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sidecar.rules.oversize.can_be_written", lambda content: b"helpdesk" not in content)
        ledger = old(decision("a", candidates=["specialist"]), outcome("a", at(days=1)))
    assert says(ledger) == says(new := rebuilt(ledger, settings("12d"))) == {"a": ["too_large"]}
    assert final(new)["support", "a", "needed", 1]["decision"]["candidates"] == ["specialist"]


def test_an_outcome_is_not_given_back_when_the_decision_that_took_it_has_no_label_yet(tmp_path):
    text = settings("1h", 'attribution = "last"\naction_wait = "30d"', target='grace = "0s"')
    text = text.replace("requires = []", 'requires = ["action"]')
    action = {"type": "action", "path": "support", "decision_id": "a", "action": "go", "event_time": START}
    taker = decision("b", at(minutes=5), case_id="c", recorded_time=at(minutes=30))
    records = [decision("a", case_id="c"), action, outcome(None, at(minutes=10), case_id="c"), taker, BEATS[0]]
    run(tmp_path, records, settings=text)
    assert says(tmp_path / "ledger") == says(rebuilt(tmp_path / "ledger", text)) == {"a": 0}
    assert says(rebuilt(tmp_path / "ledger", text.replace('"last"', '"all"'))) == {"a": ["unusable_record"]}


def test_coverage_that_came_from_an_erased_outcome_or_a_copy_stands_under_the_same_rules(old):
    erasure = {"type": "erasure", "path": "support", "decision_id": "gone", "event_time": at(days=40)}
    ledger = old(decision("a"), decision("gone"), outcome("gone", at(days=11), event_id="SECRET"), erasure, beats=[])
    new = rebuilt(ledger, settings())
    assert says(ledger) == says(new) == {"a": 0}
    assert b"SECRET" not in b"".join(file.read_bytes() for file in new.iterdir())
    assert says(rebuilt(ledger, settings("9d"))) == {"a": "immature"}


def test_pseudonyms_can_be_switched_on_but_not_silently_changed(old):
    private = '[privacy]\npseudonymise = ["case_id"]\nkey = "{}"'.format
    ledger = old(decision("a", case_id="SECRET"), outcome(None, at(days=20), case_id="SECRET"))
    new = rebuilt(ledger, settings("30d", more=private("a" * 32)))
    assert says(new) == {"a": 1}
    assert b"SECRET" not in b"".join(file.read_bytes() for file in new.iterdir())
    with pytest.raises(SidecarError, match="another key"):
        rebuilt(new, settings("30d", more=private("b" * 32)), "again")


@pytest.mark.slow
def test_what_operators_did_stands(tmp_path):
    def control(kind, **fields):
        return {"type": kind, "path": "support"} | fields

    with Desk(tmp_path, settings(target='type = "binary"'), START) as desk:
        desk.send(*(decision(name, None) for name in ("dismissed", "erased", "withdrawn", "plain")))
        desk.send(outcome("dismissed", None, value=7))
        desk.wait(days=1)
        desk.send(decision("held", None), control("draw", event_id="s", target="needed", source="qa", definition={}))
        desk.send(control("resolution", entry=open_entries(desk.folder)[0], reason="a test row"))
        desk.wait(days=11)
        lost = {"source": "helpdesk", "since": at(days=3).isoformat(), "reason": "down"}
        desk.send(control("outage", **lost), at=at(days=4))
        desk.send(beat(since=START.isoformat(), event_id="vouch-1"))
        desk.wait(days=20)
        period = {"since": at(hours=12).isoformat(), "until": at(days=2).isoformat()}
        desk.send(control("hold", target="needed", by="operator", reason="audit", **period))
        desk.send(control("erasure", decision_id="erased"), outcome("withdrawn", None, consent=False))
        desk.wait(days=1)
    new = rebuilt(desk.folder, settings("11d"))
    assert says(new) == dict.fromkeys(["dismissed", "withdrawn", "plain", "held"], 0)
    assert training(new) == {("dismissed", "needed"): 0, ("plain", "needed"): 0}

    def journal(folder):
        return sorted((one["type"], one["event_time"], one["reason"]) for one in lines(folder, "journal"))

    assert journal(new) == journal(desk.folder)
    assert len({kind for kind, *_ in journal(new)}) == 7


def test_an_accepted_loss_keeps_its_span_and_reaches_a_new_source(old):
    ledger = old(decision("a"), decision("b", at(days=20)))
    loss = '{"type":"outage","path":"support","source":"helpdesk","topic":"provenance.outcomes","event_id":"0@7",'
    loss += (
        '"since":"2025-03-11T00:30:00Z","event_time":"2025-03-22T00:00:00Z","recorded_time":"2025-03-12T00:00:00Z"}\n'
    )
    with (ledger / "journal.jsonl").open("a") as journal:
        journal.write(loss)
    (ledger / "ledger.json").unlink()
    other = '[paths.support.targets.other]\nwindow = "3d"\nsources.survey = { kind = "proxy" }'
    new = rebuilt(ledger, settings(more=other))
    assert (says(new), says(new, "other")) == (
        {"a": 0, "b": ["feed_outage"]},
        {"a": "unobserved", "b": ["feed_outage"]},
    )


@pytest.mark.slow
def test_an_archive_of_the_first_release_is_rebuilt(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "ledger/archive/archive-1", archive := tmp_path / "archive")
    for window, expected in (("20d", 1), ("40d", "immature")):
        text = settings(window).replace(SOURCE, 'sources.helpdesk = { kind = "exposed" }')
        assert says(rebuilt(archive, text)) == {"a": expected}


def test_the_state_of_the_first_release_is_read(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "runtime/embedded/format_1_erased", old := tmp_path / "ledger")
    with closing(sqlite3.connect(old / "state.sqlite")) as database:
        database.executescript((old / "state.sql").read_text())
    text = settings().replace("needed", "specialist_needed")
    new = rebuilt(old, text)
    assert {key[1] for key in final(new)} == {"text", "kept"}
    assert b"SECRET" not in b"".join(file.read_bytes() for file in new.iterdir())
