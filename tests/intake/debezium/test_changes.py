"""What each kind of change does to the row's outcome."""

import json
from datetime import UTC, datetime

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.intake.debezium.events import (
    FIXED_IDS,
    KEY,
    ROW,
    SETTINGS,
    SOURCE,
    change,
    items,
    outcomes,
    refusal_with_outage,
    settings,
)
from tests.intake.debezium.shop import TEXT
from tests.intake.reading import NOW, ORIGIN, read, records, refusal
from tests.runtime.replay.files import labels, write

WON = ROW | {"status": "won"}
KEY_ONLY = {"id": 1, "txn": 0, "status": "open", "amount": None, "opened_at": "1970-01-01T00:00:00Z"}
FLAT = ROW | {"__op": "u", "__deleted": "false", "__lsn": 800}
FIXED = settings(FIXED_IDS)
WITHDRAWN = [("9041", None)]


def test_a_row_is_an_outcome_named_by_its_key_and_ordered_by_the_log():
    [outcome] = records(items(change("c", after=ROW)))
    assert (outcome["event_id"], outcome["sequence"], outcome["event_time"]) == ("1", 800, ROW["opened_at"])


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (change("c", after=WON), []),
        (change("r", after=WON), []),
        (change("u", WON, WON), []),
        (change("d", WON), []),
        (change("u", WON, ROW), [("9041", "12.50")]),
        (change("u", ROW, WON), WITHDRAWN),
        (change("u", {"id": 1, "txn": 9041}, WON), WITHDRAWN),
        (change("u", WON | {"txn": None, "opened_at": None}, ROW), [("9041", "12.50")]),
        (change("u", ROW, ROW | {"txn": 7}), [*WITHDRAWN, ("7", "12.50")]),
        (change("u", ROW, WON | {"txn": None}), WITHDRAWN),
        (change("u", WON | {"txn": None}, ROW), [("9041", "12.50")]),
        (change("u", ROW, ROW | {"txn": "9041"}), [("9041", "12.50")]),
        (change("d", ROW), WITHDRAWN),
        (change("d", {"id": 1, "txn": 9041}), WITHDRAWN),
        (change("d", KEY_ONLY | {"txn": 9041}), WITHDRAWN),
        (change("d", WON | {"txn": None}), []),
    ],
)
def test_the_outcome_follows_its_row(event, expected):
    assert outcomes(event) == expected


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (change("u", None, ROW), [("9041", "12.50")]),
        (change("u", None, WON), WITHDRAWN),
        (change("u", None, WON | {"txn": None}), []),
        (change("u", {"id": 1}, WON), WITHDRAWN),
        (change("u", {"id": 1, "txn": None, "status": None}, WON), WITHDRAWN),
        (change("u", KEY_ONLY, ROW), [("9041", "12.50")]),
        (FLAT, [("9041", "12.50")]),
    ],
)
def test_an_update_without_the_old_row_applies_and_is_in_doubt_unless_its_ids_cannot_change(event, expected):
    refused, *applied, outage = items(event)
    detail = refusal_with_outage([refused, outage]).detail
    assert all(part in detail for part in ("old row's txn", "ids_never_change", "REPLICA IDENTITY FULL"))
    assert [(one.decision_id, one.record.value) for one in applied] == expected
    assert records(read(settings(FIXED_IDS), refused.raw)) == records(applied)
    assert outcomes(event, key={"id": 1, "txn": 9041}) == expected


def test_an_old_row_that_has_the_decision_and_not_the_source_is_in_doubt_too():
    event = change("u", {"id": 1, "txn": 9041, "desk": None}, ROW | {"desk": "disputes"})
    assert "old row's desk" in items(event, settings(source='{ column = "desk" }'))[0].detail


def test_an_outcome_that_moves_unseen_never_counts_for_two_decisions(tmp_path):
    decision = {"type": "decision", "path": "payments", "selected": "approve", "event_time": "2026-03-01T00:00:00Z"}
    native = write(tmp_path / "native.jsonl", *(decision | {"decision_id": txn} for txn in (9041, 7)))
    changes = write(tmp_path / "rows.jsonl", change("c", after=ROW), change("u", None, ROW | {"txn": 7}, lsn=900))
    using = settings(event_id='{ column = "id" }')
    replay(using, [(native, None), (changes, "disputes")], tmp_path / "ledger", datetime(2026, 6, 1, tzinfo=UTC))
    assert [(one["value"], "feed_outage" in one["gaps"]) for one in labels(tmp_path).values()] == [(None, True)] * 2


def test_a_row_that_changes_target_or_case_is_withdrawn_from_the_old_one():
    by_case = settings(decision_id=None, case_id='{ column = "txn" }')
    found = records(items(change("u", ROW, ROW | {"txn": 7}), by_case))
    assert [(one["case_id"], one["value"]) for one in found] == [*WITHDRAWN, ("7", "12.50")]
    by_desk = settings(source='{ column = "desk" }')
    found = records(items(change("u", ROW | {"desk": "a"}, ROW | {"desk": "b"}), by_desk))
    assert [(one["source"], one["value"]) for one in found] == [("a", None), ("b", "12.50")]


def test_two_tables_for_one_outcome_never_give_two_versions_of_one_change():
    table = TEXT[TEXT.index("[[inputs") :].replace('"lost"', '"won"').replace('{ column = "amount" }', "0")
    table = table.replace('{ column = "opened_at" }', '{ meta = "time" }')
    both = parse_settings(TEXT.replace("[[inputs", f"{FIXED_IDS}\n[[inputs") + table)
    assert outcomes(change("u", ROW, WON), both) == outcomes(change("u", None, WON), both) == [("9041", 0)]
    assert outcomes(change("u", WON, ROW), both) == [("9041", "12.50")]
    assert outcomes(change("u", None, ROW | {"status": "open"}), both) == outcomes(change("d", WON), both) == WITHDRAWN


def test_a_new_case_for_the_same_decision_is_only_a_new_version():
    event = change("u", ROW | {"card": "a"}, ROW | {"card": "b"})
    assert outcomes(event, settings(case_id='{ column = "card" }')) == [("9041", "12.50")]


@pytest.mark.parametrize("before", [KEY_ONLY, KEY_ONLY | {"txn": ""}, KEY_ONLY | {"txn": None}, {"id": 1}, None])
def test_a_delete_with_only_the_key_is_neither_filtered_out_nor_sent_to_decision_zero(before):
    refused = refusal_with_outage(items(change("d", before)))
    assert "REPLICA IDENTITY" in refused.detail and refused.decision_id is None


def test_a_time_in_the_key_does_not_make_the_old_row_whole():
    before = KEY_ONLY | {"txn": None, "opened_at": ROW["opened_at"]}
    assert "REPLICA IDENTITY" in refusal_with_outage(items(change("d", before), key={"id": 1, "opened_at": 5})).detail


@pytest.mark.parametrize("removal", [change("d", KEY_ONLY), change("t")])
def test_no_label_keeps_a_value_that_may_rest_on_a_removed_row(removal, tmp_path):
    def label(*more):
        decision = {"type": "decision", "path": "payments", "decision_id": 9041, "selected": "approve"}
        native = write(tmp_path / "native.jsonl", decision | {"event_time": "2026-03-01T00:00:00Z"}, *more)
        changes = write(tmp_path / "changes.jsonl", change("c", after=ROW), removal, removal)
        using = settings(event_id='{ column = "id" }')
        replay(using, [(native, None), (changes, "disputes")], tmp_path / "ledger", datetime(2026, 6, 1, tzinfo=UTC))
        return labels(tmp_path)["9041"]

    assert (label()["value"], label()["gaps"]) == (None, ["feed_outage"])
    assert (tmp_path / "ledger/journal.jsonl").read_text().count('"outage"') == 1
    vouch = {"type": "heartbeat", "path": "payments", "source": "disputes", "event_id": "vouch-1"}
    assert label(vouch | {"since": "1999-01-01T00:00:00Z", "event_time": "2026-03-07T00:00:00Z"})["value"] == 12.5


def test_the_key_is_enough_if_it_names_the_decision():
    with_consent = settings(consent='{ column = "agreed" }')
    [outcome] = records(items(change("d", KEY_ONLY | {"txn": 9041, "agreed": False}), with_consent, {"txn": 9041}))
    assert (outcome["decision_id"], outcome["value"], outcome["event_time"]) == ("9041", None, "2026-03-06T10:30:00Z")
    assert "consent" not in outcome


def test_filters_on_the_event_apply_even_to_a_delete_with_only_the_key():
    for where in ('{ meta = "op", none_of = ["d"] }', '{ body = "source.table", one_of = ["refunds"] }'):
        assert items(change("d", KEY_ONLY), settings(where=where)) == []
    assert items(change("u", None, ROW), settings(where=where)) == []


def test_fields_and_filters_may_read_the_row_through_the_envelope():
    through = settings(FIXED_IDS, decision_id='{ body = "after.txn" }', where="{ body = \"after.status == 'lost'\" }")
    assert outcomes(change("d", ROW), through) == outcomes(change("u", None, WON), through) == WITHDRAWN
    assert outcomes(FLAT, through) == [("9041", "12.50")]
    assert outcomes(FLAT | {"__deleted": "true"}, through) == WITHDRAWN


@pytest.mark.parametrize("where", ['{ column = "state" }', '{ body = "after.txn > `0` && after.state == `1`" }'])
def test_a_filter_on_a_column_that_was_renamed_neither_drops_nor_withdraws(where):
    for event in (change("c", after=ROW), change("u", None, ROW), FLAT):
        refused = refusal(items(event, settings(FIXED_IDS, where=where)))
        assert "no column state" in refused.detail and refused.decision_id == "9041"
    assert outcomes(FLAT, settings(FIXED_IDS, where='{ column = "state", default = true }')) == [("9041", "12.50")]


def test_a_null_value_is_a_gap_unless_a_filter_says_that_it_is_no_outcome():
    event = change("u", ROW, ROW | {"amount": None})
    assert refusal(items(event)).decision_id == "9041"
    filtered = settings(FIXED_IDS, where='{ body = "after.amount != null" }')
    assert outcomes(event, filtered) == outcomes(FLAT | {"amount": None}, filtered) == WITHDRAWN
    assert outcomes(FLAT, filtered) == [("9041", "12.50")]
    marked = settings(FIXED_IDS, deleted='{ body = "after.gone_at != null" }')
    assert outcomes(FLAT | {"gone_at": 1}, marked) == WITHDRAWN


def test_a_row_that_is_marked_as_deleted():
    marked = settings(FIXED_IDS, deleted='{ column = "deleted" }')
    assert outcomes(FLAT | {"deleted": True}, marked) == WITHDRAWN
    assert outcomes(change("d", ROW | {"deleted": False}), marked) == WITHDRAWN


def test_a_delete_outranks_the_last_version_when_a_column_gives_the_sequence():
    [outcome] = records(items(change("d", ROW | {"version": 3}), settings(sequence='{ column = "version" }')))
    assert outcome["sequence"] == 4


def test_a_large_value_that_was_not_sent_is_never_taken_for_the_value():
    unsent = "__debezium_unavailable_value"
    assert outcomes(change("u", None, ROW | {"note": unsent}), FIXED) == [("9041", "12.50")]
    assert outcomes(change("u", ROW, ROW | {"status": unsent})) == [("9041", "12.50")]
    for column in ("status", "amount"):
        refused = refusal(items(change("u", None, ROW | {column: unsent}), FIXED))
        assert f"column {column}" in refused.detail and refused.decision_id == "9041"


def test_a_snapshot_has_no_time_of_change():
    timed = settings(event_time='{ meta = "time" }')
    assert records(items(change("c", after=ROW), timed))[0]["event_time"] == "2026-03-06T10:30:00Z"
    assert "snapshot" in refusal(items(change("r", after=ROW), timed)).detail


def test_keys_of_several_columns_stay_apart():
    keys = [{"a": "x:y", "b": "z"}, {"a": "x", "b": "y:z"}, {"a": 1, "b": 2}]
    ids = [records(items(change("c", after=ROW), key=key))[0]["event_id"] for key in keys]
    assert len(set(ids)) == 3 and ids[2] == "1:2"


def test_without_a_key_the_event_id_must_be_mapped():
    assert "map event_id" in refusal(items(change("c", after=ROW), key=None)).detail
    assert outcomes(change("d", ROW), settings(event_id='{ column = "id" }'), key=None) == WITHDRAWN


def test_a_flattened_row_must_show_its_deletes_and_its_position():
    def without(name):
        return {key: value for key, value in FLAT.items() if key != name}

    assert outcomes(FLAT, FIXED) == outcomes(without("__op"), FIXED) == [("9041", "12.50")]
    assert outcomes(without("__op") | {"__deleted": "true"}) == WITHDRAWN
    assert "rewrite" in refusal(items(without("__deleted"))).detail
    assert outcomes(without("__deleted"), settings(FIXED_IDS, deleted="false")) == [("9041", "12.50")]
    assert "add.fields" in refusal(items(without("__lsn"), FIXED)).detail
    assert records(items(without("__lsn"), FIXED, headers={"__lsn": b"808"}))[0]["sequence"] == 808


@pytest.mark.parametrize(
    ("value", "result"),
    [
        (None, "tombstone"),
        (b"null", "tombstone"),
        ({"schema": None, "payload": None}, "tombstone"),
        ({"source": SOURCE, "databaseName": "shop", "ddl": "ALTER TABLE", "tableChanges": []}, "other_event"),
        ({"source": SOURCE, "op": "m", "message": {"prefix": "audit", "content": "eA=="}}, "other_event"),
    ],
)
def test_what_is_no_change_is_left_out_and_counted(value, result):
    reader = Reader(SETTINGS, ["disputes"])
    assert reader.read(json.dumps(value).encode() if isinstance(value, dict) else value, ORIGIN, NOW, KEY) == []
    assert reader.tally == {("input_messages", "disputes", result): 1}


def test_a_damaged_event_still_gives_its_label_a_gap():
    cut = json.dumps(change("u", None, ROW)).encode().partition(b', "source"')[0]
    assert refusal(items(cut)).decision_id == "9041"


def test_a_refused_change_keeps_its_key_to_be_sent_again():
    raw = refusal(items(change("c", after=ROW), settings(value='{ column = "amont" }'))).raw
    assert records(read(SETTINGS, raw)) == records(items(change("c", after=ROW)))


def test_a_table_of_actions_gives_one_for_each_version_and_none_for_a_delete():
    actions = settings(
        type='"action"', action='{ column = "status" }', **dict.fromkeys(["target", "source", "value", "where"])
    )
    [action] = records(items(change("u", ROW, WON), actions))
    assert (action["action"], action["sequence"], action.get("event_id")) == ("won", 800, None)
    assert items(change("d", ROW), actions) == []


@pytest.mark.parametrize("field", ["each", "corrects"])
def test_what_cannot_follow_a_row_is_refused_in_the_settings(field):
    with pytest.raises(SidecarError, match=field):
        settings(**{field: '{ column = "other" }'})


def test_compaction_would_lose_deletes_so_it_must_be_accepted():
    assert not settings(where=None, event_id='{ key = "id" }').inputs["disputes"].may_be_compacted()
