import pytest

from sidecar.intake import left_out
from sidecar.intake.left_out import Tally
from sidecar.intake.reader import Reader
from sidecar.parsing.faults import Unavailable
from sidecar.rules.ledger import to_json
from tests.intake.reading import NOW, ORIGIN, TIME, settings_with

SLATES = f"""
[inputs.mine]
where = {{ body = "env", one_of = ["prod"] }}
[[inputs.mine.records]]
type = "decision"
each = {{ body = "rows" }}
path = "support"
decision_id = {{ row = "id" }}
event_time = "{TIME}"
selected = "a"
[[inputs.mine.records]]
type = "outcome"
each = {{ body = "rows" }}
where = {{ row = "clicked" }}
path = "support"
target = "needed"
source = "helpdesk"
decision_id = {{ row = "id" }}
event_time = "{TIME}"
value = 1
"""
SEEN, CLICKED = {"env": "prod", "rows": [{"id": 1}, {"id": 2}]}, {"env": "prod", "rows": [{"id": 3, "clicked": True}]}
TEST, EMPTY = {"env": "test"}, {"env": "prod", "rows": []}


def tally_of(*messages):
    reader = Reader(settings_with(SLATES), ["mine"])
    for message in messages:
        reader.read(message if isinstance(message, bytes) else to_json(message), ORIGIN, NOW)
    return reader.tally


def test_every_message_and_row_is_counted_once():
    tally = tally_of(SEEN, [CLICKED, TEST], EMPTY, [], b"{damaged")
    assert tally == {
        ("input_messages", "mine", "read"): 3,
        ("input_messages", "mine", "filtered"): 1,
        ("input_messages", "mine", "no_rows"): 2,
        ("mapped_records", "mine", "1", "decision", "kept"): 3,
        ("mapped_records", "mine", "1", "decision", "filtered"): 1,
        ("mapped_records", "mine", "2", "outcome", "kept"): 1,
        ("mapped_records", "mine", "2", "outcome", "filtered"): 3,
    }
    assert set(tally) < set(left_out.zeros(settings_with(SLATES)))
    assert list(left_out.lines(tally)) == [
        "Input mine left out 3 of 6 messages: 1 by filters, 2 with no rows.",
        "Filters left out 3 of 4 outcome records of input mine ([[records]] table 2).",
    ]


def test_nothing_is_said_if_nothing_was_left_out():
    assert list(left_out.lines(tally_of(CLICKED))) == []


def test_a_filter_that_leaves_out_everything_is_called_out():
    assert list(left_out.lines(tally_of(TEST, TEST))) == [
        "Warning: input mine left out all of its 2 messages: 2 by filters. Check its where."
    ]
    assert list(left_out.lines(tally_of(SEEN))) == [
        "Warning: filters left out all 2 outcome records of input mine ([[records]] table 2). Check its where."
    ]


def test_a_message_that_must_be_read_again_is_not_counted(monkeypatch):
    def unavailable(*_):
        raise Unavailable

    tally = Tally()
    reader = Reader(settings_with(SLATES + "[inputs.other]"), ["mine", "other"], tally=tally)
    monkeypatch.setattr(reader._inputs[1], "read", unavailable)
    with pytest.raises(Unavailable):
        reader.read(to_json(TEST), ORIGIN, NOW)
    assert not tally
