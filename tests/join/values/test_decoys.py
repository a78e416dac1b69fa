"""No erasure reaches a dictionary, so nothing about a person may get into one."""

import pytest

from sidecar.join.values.decoys import decoys
from sidecar.rules.records import Origin
from tests.join.values.shop import Shop, orders

ORDERS = range(200)


def dictionaries(seed=0, **options):
    return Shop().send(orders(ORDERS, seed, **options)).dictionaries()


def test_other_people_give_the_same_dictionaries_byte_for_byte():
    """Their ids, features, attributes, scores, actors, reasons, outcomes and rare keys all differ."""
    found = dictionaries(seed=1)
    assert found == dictionaries(seed=2)
    names = ("returns-forecast", "ship-at-once", "warehouse", "customer_email", "latitude")
    assert [name for name in names if name.encode() not in found] == []


def test_the_original_of_a_record_that_waits_for_its_decision_gives_nothing_away():
    def waiting(seed):
        actions = (record | {"model": record["actor"]} for record in orders(ORDERS, seed) if "actor" in record)
        shop = Shop().send(actions)
        assert all(state.actions[0].raw for state in shop.entities().values())
        return shop.dictionaries()

    assert waiting(1) == waiting(2) != b""


@pytest.mark.parametrize(
    "change",
    [
        lambda n, one: one | {"case_id": f"basket-{n % 9}", "features": {"jane.doe": 1}},
        lambda n, one: one | {"features": {"jane.doe" if n % 5 < 2 else "somebody": 1}},
        lambda n, one: one | {"selected": "jane.doe" if n % 5 < 2 else "john.roe"},
        lambda n, one: one | {"selected": "jane.doe" if n % 2 else f"courier-{n}", "candidates": ["jane.doe"]},
        lambda n, one: one | {"candidates": [{"action": "jane.doe"}], "details": {"target": "jane.doe"}},
    ],
    ids=[
        "a key of many decisions but few cases",
        "a key of under half the cases",
        "one of a few actions",
        "the favourite among many actions",
        "a user's map",
    ],
)
def test_a_name_that_may_be_a_person_is_left_out(change):
    found = dictionaries(change=change)
    assert len(found) > 1000
    assert b"jane" not in found


def test_the_name_of_a_file_is_kept_only_if_most_cases_have_it():
    def decoy_text(janes):
        states = [(key, state) for key, state in Shop().send(orders(range(40))).entities().items() if key[:1] == b"d"]
        for at, (_, state) in enumerate(states):
            state.outcomes[0].origin = Origin("reviews-jane.csv" if at < janes else "reviews.csv", -1, at)
        return b"".join(decoys(states))

    assert b"jane" not in decoy_text(20) and b"jane" in decoy_text(21)
