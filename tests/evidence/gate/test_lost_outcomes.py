"""Outcomes that never reach a label, hidden among many that do."""

import pytest

from sidecar.runtime.replay.run import replay
from tests.evidence.desk import day
from tests.evidence.gate.lender import Lender

CHECK = "action_path_incomplete"
INPUT = """
[[inputs.feed.records]]
path = "support"
decision_id = {{ body = "id" }}
event_time = {{ body = "time" }}
{}
"""


@pytest.fixture
def lender(tmp_path):
    lender = Lender(tmp_path, target='resolve = "max"')
    for name in range(400):
        lender.lend(name, int(name < 3), at=5)
    return lender


@pytest.mark.parametrize(
    ("source", "saying"),
    [("bureau", "0 of 3 outcomes (0%) of bureau"), ("undeclared", "of undeclared"), ("helpdesk", "with a value of 1")],
)
def test_a_few_lost_outcomes_block_if_they_are_much_of_one_source_or_one_value(lender, source, saying):
    for name in range(3):
        lender.outcome(f"txn-{name}", True, source, at=6)
    lender.blocks(CHECK, saying)


def test_as_many_lost_outcomes_of_the_common_kind_pass(lender):
    for name in range(3):
        lender.outcome(f"txn-{name}", 0, at=6)
    lender.passes()


@pytest.mark.parametrize("time", ["2016-03-07T00:00:00Z", "2062-03-07T00:00:00Z", "the seventh"])
def test_an_outcome_with_an_impossible_time_counts_against_every_period(lender, time):
    lender.outcome(None, 1, "bureau", case_id="7", event_time=time, recorded_time=day(1).isoformat())
    lender.blocks(CHECK, "of bureau", start=day(4), end=day(6))


@pytest.mark.parametrize(
    ("gives", "suspects"),
    [
        ('type = "outcome"\ntarget = "needed"\nsource = "bureau"\nvalue = 1', ["bureau"]),
        ('type = "action"\naction = "approve"', []),
        (None, ["blind", "board", "bureau", "survey"]),
    ],
    ids=["one source", "no outcomes", "native records"],
)
def test_an_unreadable_message_counts_against_the_sources_that_its_input_can_give(lender, gives, suspects):
    if gives:
        lender.configure(lender.config.read_text() + INPUT.format(gives))
    (broken := lender.folder / "broken.jsonl").write_text("{garbage\n")
    lender.replay()
    files = [(lender.folder / "events.jsonl", None), (broken, "feed" if gives else None)]
    replay(lender.settings, files, lender.ledger, day(30))
    check = lender.check(CHECK)
    assert [row["source"] for row in check.figures["sources"] if not row["traced"]] == suspects
    assert check.verdict == ("block" if suspects else "pass")
