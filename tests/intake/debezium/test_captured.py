"""Messages that a real Debezium sent for the statements in capture.py."""

import json
import random

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.rules.messages import Refusal
from tests.intake.debezium.events import CAPTURED, FIXED_IDS, SETTINGS, items, refusal_with_outage, settings
from tests.intake.debezium.shop import TEXT
from tests.intake.reading import records, refusal

HISTORY = [
    [("9041", 12.5)],  # The snapshot.
    [("9041", 20)],
    [("9041", 12.5)],
    [("9041", None)],  # It was won.
    [("9041", 12.5)],
    [("9041", None), ("9042", 12.5)],
    [("9042", None)],  # Its key changed: a delete, a tombstone and an insert.
    [],
    [("9042", 12.5)],
    [("9042", "refused")],  # Its amount became null.
    [("9042", None)],
    [],
]
DECIMAL = '{ column = "amount", as = "decimal", scale = 2 }'
WITHOUT_SCHEMA = settings("time_is_local = true", value=DECIMAL)


def read_all(topic, using=SETTINGS):
    return [items(one["value"], using, one["key"]) for one in CAPTURED if one["topic"] == topic]


def in_brief(found):
    return [(one.decision_id, "refused" if isinstance(one, Refusal) else one.record.value) for one in found]


def test_the_history_of_a_row():
    found = read_all("whole.public.disputes")
    assert list(map(in_brief, found)) == HISTORY
    first_row = records([one for message in found[:5] for one in message])
    assert {(one["event_id"], one["event_time"]) for one in first_row} == {("1", "2026-07-04T09:30:00Z")}
    assert (sequences := [one["sequence"] for one in first_row]) == sorted(set(sequences))


def test_the_same_history_without_schemas():
    for one in CAPTURED[: len(HISTORY)]:
        bare = items(one["value"] and one["value"]["payload"], WITHOUT_SCHEMA, one["key"]["payload"])
        if in_brief(bare) != [("9042", "refused")]:
            assert records(bare) == records(items(one["value"], SETTINGS, one["key"]))


def test_the_same_history_flattened_lacks_only_the_old_row_of_an_update():
    expected = [one[-1:] for one in HISTORY if one]
    trusting = settings(f"time_is_local = true\n{FIXED_IDS}", value=DECIMAL)
    assert list(map(in_brief, read_all("flat.public.disputes", trusting))) == expected
    refused, moved, outage = read_all("flat.public.disputes", WITHOUT_SCHEMA)[5]
    assert "ids_never_change" in refusal_with_outage([refused, outage]).detail and moved.decision_id == "9042"


def test_flattened_with_the_defaults_no_row_is_believed():
    found = [one for message in read_all("bare.public.disputes", WITHOUT_SCHEMA) for one in message]
    assert found and all(isinstance(one, Refusal) and "rewrite" in one.detail for one in found)


def test_a_table_with_the_default_replica_identity():
    inserted, (doubt, won, outage), deleted, tombstone, truncated = read_all("whole.public.keys_only")
    assert (in_brief(inserted), in_brief([won]), tombstone) == ([("9041", 12.5)], [("9041", None)], [])
    assert "REPLICA IDENTITY" in refusal_with_outage([doubt, outage]).detail
    assert "REPLICA IDENTITY" in refusal_with_outage(deleted).detail
    assert "truncated" in refusal_with_outage(truncated).detail
    by_note = settings(FIXED_IDS, where='{ column = "note" }')
    assert "large, unchanged value" in refusal(read_all("whole.public.keys_only", by_note)[1]).detail


def types(time="zoned", value="fixed"):
    fields = {"decision_id": "id", "event_time": time, "value": value}
    using = settings(where=None, **{name: f'{{ column = "{column}" }}' for name, column in fields.items()})
    return read_all("whole.public.types", using)


@pytest.mark.parametrize(
    ("column", "time"),
    [
        ("day", "2026-07-04T22:59:59.999999Z"),
        ("local_ms", "2026-07-04T09:30:00.125000Z"),
        ("zoned", "2026-07-04T08:30:00Z"),
        ("unix", "2026-07-04T10:30:00Z"),
    ],
)
def test_times_by_their_types(column, time):
    assert records(types(time=column)[0])[0]["event_time"] == time


def test_decimals_and_infinity():
    assert [in_brief(types(value=column)[0]) for column in ("fixed", "free")] == [[("1", -0.05)], [("1", 1234.567)]]
    assert "column endless" in refusal(types(time="endless")[0]).detail


def test_an_incremental_snapshot_replaces_the_version_before_it():
    [inserted], [read_again] = map(records, types())
    assert read_again["sequence"] > inserted["sequence"] and read_again["event_id"] == inserted["event_id"]


def test_heartbeats_and_transaction_markers_give_nothing():
    assert read_all("whole.transaction") + read_all("__debezium-heartbeat.whole") == [[], [], []]


@pytest.mark.slow
def test_a_file_of_events_in_any_order_is_checked_and_replayed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = [one["value"] for one in CAPTURED[:9]] * 2
    random.Random(0).shuffle(events)
    decision = {"type": "decision", "path": "payments", "event_time": "2026-07-01T00:00:00Z", "selected": "approve"}
    for name, lines in {"changes": events, "decisions": [decision | {"decision_id": n} for n in (9041, 9042)]}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (tmp_path / "sidecar.toml").write_text(TEXT + 'event_id = { column = "id" }\n')

    def run(words):
        result = CliRunner().invoke(cli, [*words.split(), "--config", "sidecar.toml"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    assert "Records: 18 outcome. Quarantined: none." in run("check --input disputes changes.jsonl")
    run("replay decisions.jsonl --input disputes changes.jsonl --out ledger --as-of 2026-11-01T00:00:00Z")
    labels = map(json.loads, (tmp_path / "ledger/labels.jsonl").read_text().splitlines())
    assert {one["decision_id"]: (one["value"], one["gaps"]) for one in labels} == {
        "9041": (None, []),
        "9042": (12.5, []),
    }
