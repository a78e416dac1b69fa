"""Rows in nested lists."""

import pytest

from sidecar.errors import SidecarError
from sidecar.intake import expressions
from sidecar.rules.messages import Refusal
from tests.intake.reading import records, refusal
from tests.intake.routes import typed_routes
from tests.intake.test_inputs import mapped, outcomes

NESTED = {
    "each": '[{ body = "shops" }, { row = "orders" }, { row = "lines" }]',
    "decision_id": '{ join = [{ parent = "id" }, { row = "sku" }] }',
    "case_id": '{ parent = "name", up = 2 }',
    "event_id": '{ meta = "index" }',
}


def shop(name, **orders):
    return {"name": name, "orders": [{"id": key, "lines": [{"sku": s} for s in skus]} for key, skus in orders.items()]}


SHOPS = {"shops": [shop("north", o1="ab", o2=""), shop("west"), shop("south", o3="a")]}


@typed_routes
def test_each_row_reads_its_own_parents(send):
    found = records(send(outcomes(**NESTED), SHOPS))
    assert [(one["decision_id"], one["case_id"], one["event_id"]) for one in found] == [
        ("o1:a", "north", "0"),
        ("o1:b", "north", "1"),
        ("o3:a", "south", "2"),
    ]


@typed_routes
def test_a_filter_may_read_a_parent(send):
    settings = outcomes(**NESTED, where="{ parent = \"name == 'south'\", up = 2 }")
    assert [item.decision_id for item in send(settings, SHOPS)] == ["o3:a"]


@typed_routes
def test_a_missing_inner_list_costs_only_its_own_rows(send):
    message = {"shops": [{"name": "east"}, shop("south", o3="a")]}
    bad, good = send(outcomes(**NESTED), message)
    assert (refusal([bad]).case_id, good.decision_id) == ("east", "o3:a")
    assert "default = []" in bad.detail
    lenient = NESTED | {"each": NESTED["each"].replace('"orders"', '"orders", default = []')}
    assert len(records(send(outcomes(**lenient), message))) == 1
    assert len(records(send(outcomes(**NESTED, where="{ parent = \"name == 'south'\", up = 2 }"), message))) == 1


@pytest.mark.slow
def test_the_limit_on_rows_is_for_all_the_lists_together():
    settings = outcomes(**NESTED, where='{ row = "sku", one_of = ["z"] }')
    orders = {f"o{at}": "a" * 100 for at in range(100)}
    assert mapped(settings, {"shops": [shop("north", **orders)]}) == []
    found = refusal(mapped(settings, {"shops": [shop("north", **orders, last="z")]}), "too_large")
    assert found.decision_id == "last:z"


@pytest.mark.slow
def test_lists_that_multiply_are_refused():
    settings = outcomes(each="[" + '{ body = "n" }, ' * 4 + "]", where='{ row = "@" }')
    [item] = mapped(settings, {"n": [0] * 1000})
    assert isinstance(item, Refusal) and item.reason == "too_large"


def test_what_rows_share_is_searched_once(monkeypatch):
    settings = outcomes(**NESTED | {"case_id": '{ parent = "[name][0]", up = 2 }'})
    searches, interpreter = [], expressions._interpreter
    monkeypatch.setattr(expressions, "_interpreter", lambda *given: searches.append(1) or interpreter(*given))
    assert [item.record.case_id for item in mapped(settings, SHOPS)] == ["north", "north", "south"]
    assert len(searches) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"case_id": '{ parent = "a", up = 3 }'}, "above the first list"),
        ({"each": '{ body = "shops" }'}, "above the first list"),
        ({"each": '[{ row = "a" }, { row = "b" }, { row = "c" }]'}, "need each"),
        ({"each": "[" + '{ body = "n" }, ' * 9 + "]"}, "at most 8"),
        ({"case_id": '{ row = "a", up = 2 }'}, "up goes with parent"),
    ],
)
def test_a_row_that_cannot_be_there_stops_the_start(fields, message):
    with pytest.raises(SidecarError, match=message):
        outcomes(**NESTED | fields)
