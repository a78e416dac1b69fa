"""Dates, times and decimals: by their logical types in JSON and Avro, and by the settings without a schema."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from sidecar.settings import parse_settings
from tests.intake.debezium.events import ROW, change, items, settings
from tests.intake.debezium.shop import TEXT
from tests.intake.reading import avro, container, read, read_saved, record_schema, records, refusal

SECONDS = 1783161000  # 2026-07-04 10:30 on the clock, which in Lisbon is an hour ahead of UTC.
LOCAL, UNIX, DAY = "2026-07-04T09:30:00Z", "2026-07-04T10:30:00Z", "2026-07-04T22:59:59.999999Z"


def typed(name, value):
    row = {"fields": [{"field": "opened_at", "name": name}]}
    return {"schema": {"fields": [row | {"field": "after"}]}, "payload": change("c", after=ROW | {"opened_at": value})}


def time_of(value, using):
    return records(items(value, using))[0]["event_time"]


@pytest.mark.parametrize("for_input", ["", 'time_unit = "s"'])
@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("io.debezium.time.NanoTimestamp", SECONDS * 10**9 + 999, LOCAL),
        ("io.debezium.time.IsoTimestamp", "2026-07-04T10:30:00Z", LOCAL),
        ("io.debezium.time.IsoDate", "2026-07-04Z", DAY),
        ("org.apache.kafka.connect.data.Timestamp", SECONDS * 1000, LOCAL),
        ("org.apache.kafka.connect.data.Date", SECONDS // 86400, DAY),
        (None, SECONDS, UNIX),
    ],
)
def test_the_other_precision_modes(name, value, expected, for_input):
    assert time_of(typed(name, value), settings(for_input)) == expected


def test_a_local_time_needs_its_zone():
    no_zone = parse_settings(TEXT.replace('timezone = "Europe/Lisbon"', ""))
    assert "timezone" in refusal(items(typed("io.debezium.time.Timestamp", SECONDS * 1000), no_zone)).detail


@pytest.mark.parametrize(
    ("value", "setting", "expected"),
    [
        (SECONDS // 86400, 'time_unit = "d"', DAY),
        (SECONDS * 10**6, "time_is_local = true", LOCAL),
        (SECONDS, "time_is_local = false", UNIX),
    ],
)
def test_without_a_schema_the_refusal_names_the_setting(value, setting, expected):
    row = ROW | {"opened_at": value}
    for event in (change("c", after=row), change("d", row)):
        assert setting.split()[0] in refusal(items(event)).detail
        assert time_of(event, settings(setting)) == expected


def test_without_a_schema_a_decimal_needs_its_scale():
    event = change("c", after=ROW | {"amount": "BOI="})
    assert 'as = "decimal"' in refusal(items(event)).detail
    assert records(items(event, settings(value='{ column = "amount", as = "decimal", scale = 2 }')))[0]["value"] == 12.5


def envelope(time_type):
    """An envelope as Connect's Avro converters declare it: `after` only names the type that `before` defines."""
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
    row = record_schema("Value", id="long", txn="long", status="string", amount=["null", amount], opened_at=time_type)
    source = record_schema("Source", connector="string", lsn=["null", "long"])
    return record_schema("shop.Envelope", before=["null", row], after=["null", "Value"], source=source, op="string")


MICROS = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
MILLIS = {"type": "long", "logicalType": "timestamp-millis", "connect.name": "org.apache.kafka.connect.data.Timestamp"}
DATE = {"type": "int", "logicalType": "date", "connect.name": "org.apache.kafka.connect.data.Date"}


def in_avro(time):
    return change("c", after=ROW | {"amount": Decimal("12.50"), "opened_at": time})


@pytest.mark.parametrize(
    ("kind", "time", "expected"),
    [
        (MICROS, SECONDS * 10**6, LOCAL),
        (["null", MILLIS], datetime.fromtimestamp(SECONDS, UTC), LOCAL),
        (DATE, date(2026, 7, 4), DAY),
    ],
)
def test_avro_from_a_registry(registry, kind, time, expected):
    using = parse_settings(f'registry.url = "{registry.url}"\n{TEXT}')
    schema, key_schema = envelope(kind), record_schema("Key", id="long")
    value = registry.add("value", schema) + avro(schema, in_avro(time))
    key = registry.add("key", key_schema) + avro(key_schema, {"id": 1})
    [outcome] = records(items(value, using, key))
    assert (outcome["event_id"], outcome["value"], outcome["event_time"]) == ("1", 12.5, expected)


def test_an_avro_file_keeps_its_types_even_in_quarantine(tmp_path):
    content, by_id = container(envelope(MICROS), [in_avro(SECONDS * 10**6)]), settings(event_id='{ column = "id" }')
    [outcome] = records(read_saved(by_id, tmp_path / "disputes.avro", content, "disputes"))
    assert (outcome["value"], outcome["event_time"]) == (12.5, LOCAL)
    refused = refusal(read_saved(settings(), tmp_path / "disputes.avro", content, "disputes"))
    assert records(read(by_id, refused.raw)) == [outcome]


@pytest.mark.parametrize("scale", ["999999999999", "-999999999999", "x", None])
def test_an_absurd_scale_is_refused(scale):
    decimal = {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}}
    schema = {"fields": [{"field": "after", "fields": [decimal]}]}
    value = json.dumps({"schema": schema, "payload": change("c", after=ROW | {"amount": "BOI="})}).encode()
    assert "column amount" in refusal(items(value)).detail
