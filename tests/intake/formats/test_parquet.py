import gzip
import json
import math
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sidecar.errors import SidecarError
from sidecar.intake.files import read_file
from sidecar.intake.formats.parquet import stop_idle_decoders
from sidecar.rules import limits
from tests.intake.reading import DECISION, OUTCOME, TIME, parquet, read, read_saved, records, refusal, settings_with
from tests.intake.test_commands import run
from tests.intake.test_files import TWO, places
from tests.intake.test_inputs import outcomes
from tests.intake.test_native import nested
from tests.manual import blocks
from tests.parsing.test_loose import SCORE

SETTINGS = settings_with()
PARIS = settings_with('timezone = "Europe/Paris"\n')
FILE = Path("a.parquet")
MOMENT = datetime.fromisoformat(TIME)
WALL = MOMENT.replace(tzinfo=None)
ID = uuid.UUID(int=0xABC << 100)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(record, settings=SETTINGS, options=None, name=None, **columns):
    table = {field: [value] for field, value in record.items()} | columns
    return read_saved(settings, FILE, parquet(table, **options or {}), name)


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_every_row_of_every_group_is_read_in_order(codec):
    rows = [DECISION | {"decision_id": str(n)} for n in range(300)]
    items = read_saved(SETTINGS, Path("part-0"), parquet(rows, compression=codec, row_group_size=140))
    assert (records(items), items[-1].origin.offset) == (rows, 300)
    list(read_file(SETTINGS, Path("part-0"), None, (steps := []).append))
    assert sum(steps) == Path("part-0").stat().st_size


INT96 = {"use_deprecated_int96_timestamps": True}


@pytest.mark.parametrize(
    ("column", "options", "wanted"),
    [
        (pa.array([MOMENT], pa.timestamp("ms", "Asia/Tokyo")), {}, TIME),
        (pa.array([WALL], pa.timestamp("us")), {}, "2026-03-01T08:30:00Z"),
        (pa.array([1772357400_123456789], pa.timestamp("ns", "UTC")), {}, "2026-03-01T09:30:00.123456Z"),
        (pa.array([WALL]), INT96 | {"store_schema": False}, TIME),
        (pa.array([MOMENT]), INT96, TIME),
        (pa.array([WALL]), INT96, "2026-03-01T08:30:00Z"),
        (pa.array([date(2026, 3, 1)]), {}, "2026-03-01T22:59:59.999999Z"),
    ],
    ids=["zoned", "local", "nanoseconds", "spark", "zoned-int96", "local-int96", "day"],
)
def test_times(column, options, wanted):
    assert records(saved(OUTCOME, PARIS, options, event_time=column))[0]["event_time"] == wanted
    mapped = outcomes('timezone = "Europe/Paris"', event_time='{ column = "at" }')
    assert records(saved({"id": "d1"}, mapped, options, "mine", at=column))[0]["event_time"] == wanted


def test_a_time_with_no_zone_needs_the_setting_and_a_placeholder_does_not_wrap_round():
    assert "timezone" in refusal(saved(OUTCOME, event_time=[WALL])).detail
    assert "years" in refusal(saved(OUTCOME, PARIS, INT96, event_time=[datetime(9999, 12, 31)])).detail


def test_types_become_what_they_would_be_in_json():
    columns = {
        "decimal": (pa.array([Decimal("12.50")]), 12.5),
        "whole": (pa.array([Decimal(2**62 + 1)], pa.decimal128(38, 0)), 2**62 + 1),
        "float32": (pa.array([0.1], pa.float32()), 0.1),
        "nan": (pa.array([math.nan], pa.float32()), None),
        "dictionary": (pa.array(["a"]).dictionary_encode(), "a"),
        "digits": (pa.array(["12"]), "12"),
        "null": (pa.nulls(1), None),
        "uuid": (pa.array([ID.bytes], pa.uuid()), str(ID)),
        "fixed": (pa.array([ID.bytes], pa.binary(16)), str(ID)),
        "text": (pa.array(["é".encode()]), "é"),
        "bytes": (pa.array([b"\xff"]), "/w=="),
        "json": (pa.array(['{"a": [1]}'], pa.json_()), {"a": [1]}),
        "time": (pa.array([time(9, 30)]), "09:30:00"),
        "duration": (pa.array([timedelta(seconds=90)]), 90),
        "far": (pa.array([2**31 - 1], pa.date32()), "out of range"),
        "lists": (pa.array([[[MOMENT], None, []]]), [[TIME], None, []]),
        "vector": (pa.array([[0.1, 0.2]], pa.list_(pa.float32(), 2)), [0.1, 0.2]),
        "map": (pa.array([[(1, date(2026, 3, 1))]], pa.map_(pa.int8(), pa.date32())), {"1": "2026-03-01"}),
    }
    features = pa.StructArray.from_arrays([array for array, _ in columns.values()], list(columns))
    assert records(saved(SCORE, features=features))[0]["features"] == {name: one for name, (_, one) in columns.items()}


def test_nested_values_stay_with_their_rows():
    rows = [
        SCORE | {"reasons": [None, [], [{"n": n}, None]][n % 3], "scores": [[("a", n)], None, [], [("b", n)]][n % 4]}
        for n in range(300)
    ]
    table = pa.Table.from_pylist([row | {"scores": None} for row in rows]).drop_columns("scores")
    table = table.append_column("scores", pa.array([row["scores"] for row in rows], pa.map_(pa.string(), pa.int64())))
    found = [(item.record.reasons, item.record.scores) for item in read_saved(SETTINGS, FILE, parquet(table))]
    assert found == [(row["reasons"], dict(row["scores"] or ()) or None) for row in rows]


def test_native_records_of_several_types_as_a_warehouse_names_their_columns():
    rows = [DECISION | {"attributes.region": "NA", "candidates": '["general"]'}, OUTCOME | {"case_id": "None"}]
    items = read_saved(SETTINGS, FILE, parquet([{name.upper(): one for name, one in row.items()} for row in rows]))
    assert records(items) == [
        DECISION | {"attributes": {"region": "NA"}, "candidates": ["general"]},
        OUTCOME | {"saw_model_output": False},
    ]


def test_ids_that_a_data_frame_turned_into_text_are_read_as_in_any_table():
    settings = outcomes(case_id='{ column = "shop" }')
    [found] = saved({"id": "7.0", "shop": "nan"}, settings, name="mine")
    assert (found.decision_id, found.record.case_id) == ("7", None)


@pytest.mark.parametrize("naming", [{"corrects": "e"}, {"event_id": "e", "sequence": 2}])
def test_a_null_value_is_no_deletion(naming):
    found = refusal(saved(OUTCOME | naming | {"value": None}))
    assert "deleted" in found.detail
    refusal(read(SETTINGS, found.raw))
    assert saved(OUTCOME | naming | {"value": None, "deleted": True})[0].record.value is None
    assert "deleted" in refusal(saved(OUTCOME | naming | {"deleted": "maybe"})).detail


def test_a_column_that_the_mapping_needs_must_be_there():
    with pytest.raises(SidecarError, match="no column 'shop'"):
        saved({"id": "d1"}, outcomes('where = { column = "shop", none_of = ["test"] }'), name="mine")


def test_ids_that_their_floats_have_rounded():
    assert saved(DECISION, decision_id=pa.array([7], pa.float32()))[0].decision_id == "7"
    assert "rounded" in refusal(saved(DECISION, decision_id=[2.0**53])).detail
    with pytest.raises(SidecarError, match="'id' has 32-bit floats"):
        saved({}, outcomes(), name="mine", id=pa.array([123456789.0], pa.float32()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (parquet(TWO)[:-20], "damaged"),
        (b"not Parquet at all", "damaged"),
        (parquet(TWO, compression="none", write_page_checksum=True).replace(b"general", b"genial!"), "damaged"),
        (gzip.compress(parquet(TWO)), "through gzip"),
        (parquet([{"id": 1}]), "no column 'type'"),
        (parquet([DECISION | {"Selected": "b"}]), "same name"),
    ],
    ids=["cut", "other", "checksum", "gzip", "foreign", "twice"],
)
def test_a_file_that_cannot_be_read_whole_is_an_error_and_spoils_no_other(content, message):
    with pytest.raises(SidecarError, match=f"cannot read a.parquet: .*{message}"):
        read_saved(SETTINGS, FILE, content)
    assert records(read_saved(SETTINGS, FILE, parquet(TWO))) == TWO


@pytest.mark.slow
def test_a_reader_that_stops_early_leaves_no_rows_for_the_next_file():
    FILE.write_bytes(parquet(TWO * 1000))
    next(read_file(SETTINGS, FILE, None, int))
    assert records(read_saved(SETTINGS, FILE, parquet(TWO))) == TWO


@pytest.mark.slow
def test_a_row_past_a_limit_is_refused_alone_and_a_column_that_is_not_read_does_not_count():
    huge = "x" * (limits.DECOMPRESSED_BYTES + 9)
    rows = [
        {"corrects": huge} | OUTCOME,
        OUTCOME | {"corrects": huge[: limits.RECORD_BYTES]},
        OUTCOME | {"image": huge},
    ]
    items = read_saved(SETTINGS, FILE, parquet([*rows, SCORE | {"features": nested(limits.NESTING)}]))
    assert places(items) == [(1, "too_large"), (2, "too_large"), (3, "ok"), (4, "too_large")]
    assert items[0].decision_id == items[1].decision_id == "d1"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_a_small_file_that_would_fill_the_memory_is_an_error():
    copies = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), 10_000), ["x" * (1 << 20)])
    with pytest.raises(SidecarError, match=r"over \d+ bytes of memory"):
        saved(SCORE, options={"store_schema": False}, reasons=pa.ListArray.from_arrays([0, 10_000], copies))
    assert FILE.stat().st_size < 100_000


@pytest.mark.slow
def test_without_pyarrow_the_message_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "pyarrow.py").write_text("raise ModuleNotFoundError(name='pyarrow')")
    monkeypatch.syspath_prepend(tmp_path)
    stop_idle_decoders()
    try:
        with pytest.raises(SidecarError, match=r"provenance-sidecar\[analysis\]"):
            read_saved(SETTINGS, FILE, parquet(TWO))
    finally:
        stop_idle_decoders()


def test_the_manuals_folder():
    page = "docs/how-to/parquet.md"
    Path("sidecar.toml").write_text(blocks(page, "toml")[0])
    rows = {"order_id": [9041, 9042], "refunded_at": [datetime(2026, 3, 4, tzinfo=UTC)] * 2, "shop": ["web", "test"]}
    rows["refund"] = [{"amount": Decimal("12.50")}] * 2
    pq.write_to_dataset(pa.table(rows), "refunds", partition_cols=["shop"])
    Path("refunds/_SUCCESS").touch()
    decisions = [DECISION | {"path": "orders", "decision_id": name} for name in (9041, 9042)]
    Path("decisions.parquet").write_bytes(parquet(decisions))
    checked, replayed = (run(line.split(maxsplit=1)[1]) for line in blocks(page, "sh")[0].splitlines())
    assert (checked.exit_code, replayed.exit_code) == (0, 0)
    labels = map(json.loads, Path("ledger/labels.jsonl").read_text().splitlines())
    assert {label["decision_id"]: label["value"] for label in labels} == {"9041": 12.5, "9042": None}
