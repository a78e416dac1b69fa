"""Lookups in the folder of an embedded sidecar, beside `explain` on the same folder."""

import json
from datetime import timedelta

import pytest

from sidecar.intake.reader import Reader
from sidecar.join.routing import encoded
from sidecar.operate.lookup import finder
from sidecar.operate.lookup.finder import StateFinder
from sidecar.rules import limits, ticks
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Origin
from sidecar.runtime.http.lookups import Code, NoAnswer
from tests.operate.commands import Commands
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.http.sidecars import decision, outcome

SETTINGS = """
[paths.support]
requires = []
keep = "10d"
[paths.support.targets.specialist_needed]
window = "1d"
sources.helpdesk = { kind = "exposed" }
"""
SILENT = 'sources.reopened = { kind = "exposed", silence = 0, silence_means = "every reopening is reported" }\n'
PSEUDONYMS = f'[privacy]\npseudonymise = ["case_id"]\nkey = "{"5e" * 32}"\naccept_key_change = true\n'


class Asked(Desk):
    def __init__(self, home, text=SETTINGS, now=START):
        super().__init__(home, text, now)
        (home / "sidecar.toml").write_text(text)
        self.finder, self.commands = StateFinder(self.settings), Commands(home / "sidecar.toml")

    def decision(self, name):
        return json.loads(to_json(self.finder.decision("support", name)))

    def case(self, name, after=None, limit=20):
        return json.loads(to_json(self.finder.case("support", name, after, limit)))


def code_of(ask, *arguments):
    with pytest.raises(NoAnswer) as raised:
        ask(*arguments)
    return raised.value.code


def test_it_gives_what_explain_gives(tmp_path):
    def compared():
        found, told = desk.decision("d1"), desk.commands.json("explain", "d1")
        told["timeline"] = [event for event in told["timeline"] if event["kind"] not in ("label", "quarantine")]
        entries = [
            {entry["quarantine_id"]: entry["reason"] for entry in one.pop("quarantine")} for one in (found, told)
        ]
        assert (found.pop("being_revised"), told.pop("earlier_as_of"), entries[0]) == ([], None, entries[1])
        assert told.pop("may_be_incomplete") is False and found == told
        return [one["label"]["observation_state"] for one in found["labels"]], sorted(entries[0].values())

    with Asked(tmp_path, SETTINGS.replace("requires = []", 'requires = ["action"]')) as desk:
        desk.send(decision("d1", case_id="c"))
        assert compared() == ([], [])
        desk.wait(minutes=1)
        desk.send(decision("d1", type="action", action="call"), outcome(case_id="c"))
        assert compared() == (["immature"], [])
        desk.send(outcome(case_id="c", value=0), at=START - timedelta(days=1))
        desk.wait(days=2)
        assert compared() == (["exposed"], ["outcome_before_decision"])
        desk.send(outcome(decision_id="d1", value="NA"), decision("d1", selected="other"))
        assert compared() == (
            ["unknown"],
            ["conflict", "conflict", "invalid", "outcome_before_decision", "unusable_record"],
        )


def test_an_outcome_counts_as_word_from_its_source(tmp_path):
    with Asked(tmp_path, SETTINGS + SILENT) as desk:
        desk.send(decision("d1"))
        assert desk.decision("d1")["waits_for"][-1].endswith("(it has sent no report)")
        desk.wait(hours=1)
        desk.send(outcome(decision_id="other", source="reopened"))
        assert desk.decision("d1")["waits_for"][-1].endswith("(last report 2026-03-01T01:00:00Z)")


def test_a_record_ahead_of_the_clock_changes_no_value(tmp_path):
    with Asked(tmp_path) as desk:
        desk.send(decision("d1"), outcome(decision_id="d1", event_id="o"))
        desk.wait(days=2)
        before, later = desk.decision("d1"), desk.now + timedelta(minutes=1)
        fix = outcome(0, decision_id="d1", corrects="o", event_time=later.isoformat())
        desk.processor._engine.receive(*encoded(Reader(desk.settings).read(to_json(fix), Origin("test", 0, 9), later)))
        desk.wait(seconds=0)
        assert desk.decision("d1") == before and before["labels"][0]["label"]["value"] == 1
        desk.wait(minutes=2)
        assert desk.decision("d1")["labels"][0]["label"]["value"] == 0


def test_a_load_that_is_half_applied_gives_no_label(tmp_path):
    def load(record):
        (item,) = Reader(desk.settings).read(to_json(record | {"event_time": long_ago}), Origin("f", -1, 1), long_ago)
        item.loaded = ticks.reached(START + timedelta(minutes=1))
        desk.processor._engine.receive(*encoded([item]))
        desk.wait(seconds=0)

    long_ago = START - timedelta(days=5)
    with Asked(tmp_path) as desk:
        desk.wait(seconds=0)
        load(decision("d1"))
        found = desk.decision("d1")
        assert (found["labels"], found["waits_for"]) == ([], ["the clock to reach its first revision"])
        load(outcome(decision_id="d1"))
        desk.wait(minutes=2)
        assert desk.decision("d1")["labels"][0]["label"] == desk.labels()["d1"] | {"value": 1}


def test_new_settings_show_only_once_the_sweep_has_written_them(tmp_path):
    with Asked(tmp_path) as desk:
        desk.send(decision("d1"), decision("d2", selected="other"), outcome(decision_id="d1"))
        desk.wait(days=2)
    with Asked(tmp_path, SETTINGS.replace('"exposed"', '"independent"'), desk.now) as desk:
        found = desk.decision("d1")
        assert (found["labels"], found["being_revised"]) == ([], ["specialist_needed"])
        assert found["waits_for"] == ["specialist_needed: the new settings to reach it"]
        assert desk.decision("d2")["labels"][0]["label"] == desk.labels()["d2"] | {"rules": None}
        desk.wait(seconds=1)
        assert desk.decision("d1")["labels"][0]["label"] == desk.labels()["d1"] | {"rules": None}
        assert desk.labels()["d1"]["observation_state"] == "independent"


def test_what_is_forgotten_or_erased_is_not_shown(tmp_path):
    with Asked(tmp_path) as desk:
        desk.send(decision("old", case_id="c-old"))
        desk.wait(days=12)
        desk.send(outcome(decision_id="old"), outcome(case_id="c-old"))
        desk.send(decision("d1", case_id="c"), decision("d2", case_id="c"), decision("d3", case_id="gone"))
        desk.send(
            *({"type": "erasure", "path": "support"} | ids for ids in ({"decision_id": "d2"}, {"case_id": "gone"}))
        )
        assert [code_of(desk.decision, name) for name in ("old", "never")] == [Code.NOT_OPEN] * 2
        assert [code_of(desk.decision, name) for name in ("d2", "d3")] == [Code.ERASED] * 2
        assert [code_of(desk.case, name) for name in ("c-old", "gone")] == [Code.NOT_OPEN, Code.ERASED]
        assert [one["decision_id"] for one in desk.case("c")["decisions"]] == ["d1"]
        assert code_of(desk.finder.decision, "suport", "d1") == Code.UNKNOWN_PATH


def test_a_hold_is_shown_without_an_operators_words(tmp_path):
    with Asked(tmp_path) as desk:
        desk.send(decision("d1"), outcome(decision_id="d1"))
        desk.send({"type": "hold", "path": "support", "target": "specialist_needed", "by": "operator", "reason": "c-7"})
        desk.wait(days=2)
        (one,) = desk.decision("d1")["labels"]
        assert [hold["by"] for hold in one["holds"]] == ["operator"] and "kept out of the training" in one["why"][-1]
        assert "c-7" not in json.dumps(one)


def test_a_case_is_found_by_its_id_or_its_pseudonym(tmp_path):
    with Asked(tmp_path) as desk:
        desk.send(decision("d0", case_id="before"))
    with Asked(tmp_path, SETTINGS + PSEUDONYMS) as desk:
        desk.send(decision("d1", case_id="ana@example.com"))
        found = desk.case("ana@example.com")
        assert "ana" not in json.dumps(found) and found["case_id"] == desk.labels()["d1"]["case_id"]
        assert desk.case(found["case_id"]) == found
        assert desk.case("before")["decisions"] == [desk.decision("d0")]
        assert code_of(desk.case, "pn1_" + "0" * 40) == Code.NOT_OPEN


@pytest.mark.parametrize(("page_bytes", "sizes"), [(finder.PAGE_BYTES, [3, 3, 1]), (1, [1] * 7)])
def test_a_case_comes_in_pages_of_bounded_size(tmp_path, monkeypatch, page_bytes, sizes):
    monkeypatch.setattr(finder, "PAGE_BYTES", page_bytes)
    with Asked(tmp_path) as desk:
        desk.send(*(decision(f"d{n}", case_id="c") for n in range(7)))
        pages = [desk.case("c", None, 3)]
        desk.send({"type": "erasure", "path": "support", "decision_id": "d0"})  # It must not shift the later pages.
        while pages[-1]["next"]:
            pages.append(desk.case("c", pages[-1]["next"], 3))
        assert [len(page["decisions"]) for page in pages] == sizes
        assert [one["decision_id"] for page in pages for one in page["decisions"]] == [f"d{n}" for n in range(7)]
        assert {code_of(desk.case, "c", after) for after in ("", "x", "é", "WzFd")} == {Code.BAD_REQUEST}


def test_a_case_that_cannot_list_every_decision_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DECISIONS_PER_CASE", 3)
    with Asked(tmp_path) as desk:
        desk.send(*(decision(f"d{n}", case_id="c") for n in range(5)), decision("d9"))
        assert (desk.case("c")["too_large"], desk.case("d9")["too_large"]) == (True, False)
