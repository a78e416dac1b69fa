"""No change event makes the reader raise, and whatever it gives can be joined and written to the ledger."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.rules import limits
from tests.intake.debezium.events import KEY, ROW, SOURCE, change, items, settings
from tests.intake.reading import refusal
from tests.intake.test_fuzz import altered, damaged, join  # noqa: F401
from tests.services.registry import Registry

SETTINGS = settings("time_is_local = true", consent='{ body = "after.agreed" }')
COLUMNS = [
    {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "opened_at", "name": "io.debezium.time.MicroTimestamp"},
]
RAW = ROW | {"amount": "BOI=", "opened_at": 1772620200000000}
SAMPLES = {
    "update": {
        "schema": {"fields": [{"field": side, "fields": COLUMNS} for side in ("before", "after")]},
        "payload": change("u", RAW, RAW | {"txn": 7}),
    },
    "update without the old row": change("u", None, ROW),
    "delete": change("d", ROW, connector="sqlserver", change_lsn="00000027:00000758:0003"),
    "flattened": ROW | {"__op": "r", "__deleted": "false", "__file": "bin.000003", "__pos": 4, "__row": 0},
}


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        yield running


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_any_event(join, name, data):  # noqa: F811
    value = data.draw(altered(SAMPLES[name]) | damaged(json.dumps(SAMPLES[name]).encode()))
    key = data.draw(st.just(KEY) | altered({"schema": {"fields": COLUMNS}, "payload": RAW}) | damaged(KEY))
    join(SETTINGS, items(value, SETTINGS, key))


def test_an_event_past_a_limit_is_refused_and_still_names_its_decision():
    start = json.dumps({"op": "c", "source": SOURCE, "after": ROW}).encode()[:-2] + b', "note": '
    for note in (b'"' + b"x" * limits.DECOMPRESSED_BYTES + b'"', b"[" * 100_000 + b"]" * 100_000):
        assert refusal(items(start + note + b"}}"), "too_large").decision_id == "9041"
