import gzip
import json
from datetime import datetime

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.files import read_file
from sidecar.rules import limits
from sidecar.rules.messages import Arrival
from sidecar.settings import parse_settings
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    TIME,
    container,
    read_saved,
    record_schema,
    records,
    refusal,
    settings_with,
    shipped,
)
from tests.manual import blocks

DOCUMENTED = parse_settings(blocks("docs/how-to/files.md", "toml")[0])
NATIVE_CSV, EXPORT = blocks("docs/how-to/files.md", "csv")
SETTINGS = settings_with()
TWO = [DECISION, DECISION | {"decision_id": "007"}]
LINES = "".join(json.dumps(record) + "\n" for record in TWO)
HEADER = "type,path,decision_id,event_time,selected\n"
ROWS = f"decision,support,d1,{TIME},general\ndecision,support,007,{TIME},general\n"
CSV = HEADER + ROWS


def outcome_with(tmp_path, options="", separator=";", **cells):
    row = OUTCOME | cells
    text = "\n".join(separator.join(f'"{cell}"' for cell in line) for line in (row, row.values()))
    settings = settings_with(f'timezone = "UTC"\n[inputs.mine]\n{options}')
    return read_saved(settings, tmp_path / "a.csv", text, "mine" if options else None)


def places(items):
    return [(item.origin.offset, "ok" if isinstance(item, Arrival) else item.reason) for item in items]


SAVED = {
    "plain.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "unended": LINES.rstrip(),
    "array.json": json.dumps(TWO),
    "pretty.json": json.dumps(TWO, indent=2),
    "firehose": LINES.replace("\n", ""),
    "firehose.gz": b"".join(gzip.compress(line.encode()) for line in LINES.splitlines()),
    "spaced.json": LINES.replace("\n", " "),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in TWO),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "plain.csv": CSV,
    "no-suffix": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + CSV.replace(",", ";"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "hive": CSV.replace(",", "\x01"),
    "spaces.csv": CSV.replace(",", " , "),
    "capitals.csv": "TYPE,Path,Decision ID,eventTime,Selected\n" + ROWS.replace("decision", "Decision"),
    "title.csv": 'Export; of "March\n,,,,\n\n' + HEADER + "\n,,,,\n" + ROWS + ",,,,\n",
    "trailing.csv": CSV.replace("\n", ",,\n"),
    "indexed.csv": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
    "joined.csv": "".join(f"\ufeff{HEADER}{row}\n" for row in ROWS.splitlines()),
    "packed.csv.gz": gzip.compress(("\ufeff" + CSV).encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_is_saved_it_gives_the_same_records(tmp_path, name):
    assert records(read_saved(SETTINGS, tmp_path / name, SAVED[name])) == TWO


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_files(tmp_path, codec):
    documents = [record | {"event_time": datetime.fromisoformat(TIME)} for record in TWO * 1000]
    items = read_saved(SETTINGS, tmp_path / "a.avro", container(shipped("decision"), documents, codec))
    assert records(items) == TWO * 1000
    assert items[-1].origin.offset == 2000


def test_an_input_maps_an_avro_file(tmp_path):
    row = {"ticket": "007", "closed_at": "02/03/2026 11:00", "escalated": True}
    content = container(record_schema(ticket="string", closed_at="string", escalated="boolean"), [row])
    assert records(read_saved(DOCUMENTED, tmp_path / "a.avro", content, "closed"))[0]["value"] == 1


def test_the_documented_files(tmp_path):
    decision, outcome = records(read_saved(DOCUMENTED, tmp_path / "a.csv", NATIVE_CSV))
    assert (decision["decision_id"], decision["attributes"], outcome["value"]) == ("007", {"region": "north"}, 1)
    items = read_saved(DOCUMENTED, tmp_path / "b.csv", EXPORT, "closed")
    assert [(one["decision_id"], one["event_time"], one["value"]) for one in records(items)] == [
        ("007", "2026-03-02T10:00:00Z", 1),
        ("008", "2026-03-02T10:05:00Z", 0),
    ]
    assert places(items) == [(4, "ok"), (5, "ok")]


def test_one_object_may_run_over_lines_and_a_first_line_that_is_cut_short_is_only_a_bad_line(tmp_path):
    assert records(read_saved(SETTINGS, tmp_path / "a.json", json.dumps(DECISION).replace(", ", ",\n"))) == [DECISION]
    items = read_saved(SETTINGS, tmp_path / "a.json", '{"type": "deci\n' + LINES)
    assert places(items) == [(1, "undecodable"), (2, "ok"), (3, "ok")]


def test_maps_and_lists_in_csv(tmp_path):
    text = f'{HEADER[:-1]},candidates,ATTRIBUTES.REGION\n{ROWS.splitlines()[0]},"[""a"",\n""b""]",01\n'
    [record] = records(read_saved(SETTINGS, tmp_path / "a.csv", text))
    assert (record["candidates"], record["attributes"]) == (["a", "b"], {"region": "01"})


def test_a_bad_line_is_refused_by_its_number_and_the_rest_go_on(tmp_path):
    text = b"[1]\n\n{oops\n\xff\n" + b"x" * (2 * limits.RECORD_BYTES) + b"\n" + LINES.encode()
    assert places(read_saved(SETTINGS, tmp_path / "a.jsonl", text)) == [
        *[(1, "invalid"), (3, "undecodable"), (4, "undecodable"), (5, "too_large")],
        *[(6, "ok"), (7, "ok")],
    ]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (f'decision,support,"d0,{TIME},general'.encode(), "undecodable"),
        (f"decision,support,{TIME},general".encode(), "undecodable"),
        (f"decision,support,d0,{TIME},general,more".encode(), "undecodable"),
        (f"decision,support,d0,{TIME},g\xe9n".encode("latin-1"), "undecodable"),
        (b"x" * (3 * limits.RECORD_BYTES), "too_large"),
    ],
    ids=["quote", "short", "long", "latin-1", "huge"],
)
def test_so_is_a_bad_row(tmp_path, row, reason):
    items = read_saved(SETTINGS, tmp_path / "a.csv", HEADER.encode() + row + b"\n" + ROWS.encode())
    assert places(items) == [(2, reason), (3, "ok"), (4, "ok")]
    assert items[0].raw == row[:4096]


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        *[("007", "", 7), ("FALSE", "", 0), ("0,5", "", 0.5), ("0.125", "", 0.125), ("-1E3", "", -1000)],
        *[("1.234,5", "", 1234.5), ("1,234.5", "", 1234.5), ("1 234", "", 1234), ("1,234,567", "", 1234567)],
        *[("1.234", 'decimal = ","', 1234), ("1,234", 'decimal = ","', 1.234), ("1,234", 'decimal = "."', 1234)],
        *[("1_0", "", "1_0"), ("won, late", "", "won, late"), ("\uff11.\uff15", "", 1.5), ("v1.2", "", "v1.2")],
        *[(text, "", text) for text in ("1-5", "65+", "<5", "grade 3", "2026-03-01")],
    ],
)
def test_numbers_in_cells(tmp_path, cell, options, value):
    assert records(outcome_with(tmp_path, options, value=cell))[0]["value"] == value


@pytest.mark.parametrize(
    "cell", ["2026/03/01 09:30", "01.03.2026 09:30:00", "1 Mar 2026 9:30 AM", "March 1, 2026 09:30", "1772357400"]
)
def test_dates_in_cells(tmp_path, cell):
    assert records(outcome_with(tmp_path, event_time=cell))[0]["event_time"] == TIME


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        ({"value": "1,234"}, "set decimal"),
        ({"value": "1.234"}, "set decimal"),
        ({"value": "1.5", "options": 'decimal = ","'}, "decimal mark"),
        *[({"value": cell}, "bare number") for cell in ("$12.50", "(12)", "12-", "5%", "5 EUR", "about 1.5")],
        *[({"value": cell}, "bare number") for cell in ("inf", "n/a", "#DIV/0!")],
        ({"value": "#N/A"}, "needs a value"),
        ({"event_time": "01/03/2026 09:30"}, "set time_format"),
        ({"event_time": "46082.4"}, "day number"),
        ({"decision_id": "1.23457E+11"}, "rounded"),
        ({"consent": "maybe"}, "neither true nor false"),
    ],
)
def test_what_could_be_misread_is_refused_with_advice(tmp_path, cells, advice):
    assert advice in refusal(outcome_with(tmp_path, **cells)).detail


def test_a_point_is_a_decimal_mark_in_a_file_with_commas(tmp_path):
    assert records(outcome_with(tmp_path, separator=",", value="1.234"))[0]["value"] == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(LINES.encode())[:-9], "ended before"),
        (container(record_schema(n="long"), [{"n": 1}])[:-3], "cut short"),
        (CSV.encode("utf-16"), "save it as UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (CSV.replace("event_time", "when"), "the column 'event_time'"),
        (CSV + CSV.replace("path,decision_id", "decision_id,path"), "line 4 is a header with other columns"),
        (CSV.replace("selected", "Path"), "same name"),
        (json.dumps([OUTCOME], indent=1)[:-1], "not one JSON value"),
        ("// March\n" + SAVED["pretty.json"], "text above"),
    ],
    ids=["gzip", "avro", "utf-16", "xlsx", "no-column", "reordered", "twice", "broken-array", "comment"],
)
def test_a_file_that_cannot_be_read_whole_is_an_error(tmp_path, content, message):
    with pytest.raises(SidecarError, match=f"cannot read .*{message}"):
        read_saved(SETTINGS, tmp_path / "events", content)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a"])
def test_an_empty_file_has_no_records(tmp_path, name):
    assert read_saved(SETTINGS, tmp_path / name, "\n") == []


@pytest.mark.parametrize("name", ["plain.jsonl", "packed.csv.gz"])
def test_progress_adds_up_to_the_size_on_disk(tmp_path, name):
    read_saved(SETTINGS, tmp_path / name, SAVED[name])
    steps = []
    assert len(list(read_file(SETTINGS, tmp_path / name, None, steps.append))) == 2
    assert sum(steps) == (tmp_path / name).stat().st_size
