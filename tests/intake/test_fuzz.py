"""No message or file makes a reader raise, and whatever it gives can be joined and written to the ledger."""

import contextlib
import copy
import gzip
import json
import tempfile
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.join.engine import Engine
from sidecar.join.routing import encoded
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.ledger.codec import LedgerCodec
from sidecar.rules import ticks
from sidecar.settings import parse_settings
from tests.intake import test_files, test_inputs, test_kserve, test_opa, test_sagemaker
from tests.intake.reading import (
    DECISION,
    NOW,
    ORIGIN,
    OUTCOME,
    ROOT,
    TIME,
    container,
    parquet,
    read_saved,
    settings_with,
    shipped,
    single_object,
)
from tests.manual import blocks
from tests.services.registry import Registry

SETTINGS = settings_with('timezone = "Europe/Paris"\n')
SCORE = {"type": "recommendation", "path": "support", "decision_id": "d1", "event_time": TIME, "model": "m"}
SCORE |= {"model_version": 1, "score": 0.5, "features": {"a": [1]}, "reasons": ["r"], "attributes": {"region": "n"}}
IN_AVRO = DECISION | {"event_time": datetime.fromisoformat(TIME), "attributes": {"a": {"json": "[1]"}}}
STRUCTURED = {"type": test_kserve.KIND + "response", "time": TIME, "metadata": "{}", "data": test_kserve.response()}
KEYED = test_inputs.outcomes(
    'time_unit = "ms"\nkey_format = "json"\nwhere = { body = "length(id) > `0`" }',
    value='{ body = "v", as = "number" }',
    event_time='{ body = "at" }',
    case_id='{ join = [{ key = "@" }, { header = "ce_id" }] }',
    corrects='{ body = "fix", as = "json" }',
)
RESENT = json.loads((ROOT / "tests/intake/format_1.jsonl").read_bytes().splitlines()[-1])
SAMPLES = {
    "recommendation": (SETTINGS, [], SCORE),
    "decision": (SETTINGS, [], DECISION | {"candidates": [1], "propensity": 1, "case_id": "c", "threshold": 1}),
    "outcome": (SETTINGS, [], OUTCOME | {"corrects": "e", "event_id": "f"}),
    "update": (SETTINGS, [], OUTCOME | {"event_id": 7.0, "sequence": 2, "event_time": "2026-03-29", "day_start": None}),
    "outage": (SETTINGS, [], OUTCOME | {"type": "outage", "since": "2026-02-01", "reason": "down"}),
    "resent": (KEYED, [], RESENT | {"key": "MQ==", "headers": {"ce_id": "1"}, "received": TIME}),
    "scored": (test_inputs.SCORED, ["scored"], test_inputs.PAYMENT),
    "slates": (test_inputs.SLATES, ["slates"], test_inputs.SLATE),
    "keyed": (KEYED, ["mine"], {"id": "d", "v": "1", "at": 1772357400000, "fix": '"e"'}),
    "kserve": (test_kserve.SETTINGS, ["triage"], STRUCTURED),
    "opa": (test_opa.SETTINGS, ["routing"], [test_opa.EVENT | {"masked": ["/input/ssn"]}]),
    "capture": (test_sagemaker.SETTINGS, ["capture"], test_sagemaker.captured()),
    "truth": (test_sagemaker.SETTINGS, ["truth"], test_sagemaker.truth()),
}
FILES = {
    "a.jsonl": test_files.LINES.encode(),
    "a.json": test_files.SAVED["pretty.json"].encode(),
    "firehose": test_files.SAVED["firehose"].encode() + json.dumps(SCORE | {"features": {"a": float("nan")}}).encode(),
    "jq.json": test_files.SAVED["jq.json"].encode(),
    "a.parquet": parquet([SCORE, DECISION, OUTCOME], compression="none", store_schema=False),
    "closed.parquet": parquet([{"ticket": 7.0, "closed_at": "02/03/2026 11:00", "escalated": True}]),
    "escaped.csv": b'007|02/03/2026 11:00|"a \\"b\\""|yes\n008|02/03/2026 11:00|a\\|\\\nb|\\N\n',
    "a.gz": gzip.compress(test_files.CSV.encode(), mtime=0),
    "a.csv": test_files.NATIVE_CSV.encode(),
    "closed.csv": test_files.EXPORT.encode(),
    **{f"{codec}.avro": container(shipped("decision"), [IN_AVRO] * 3, codec) for codec in ("null", "snappy")},
}
ESCAPED = parse_settings(
    blocks("docs/how-to/files.md", "toml")[0].replace(
        'format = "csv"', "escape = '\\'\ncolumns = ['Ticket', 'Closed at', 'Note', 'Escalated']"
    )
)
AWKWARD = [
    "",
    "NaN",
    "1e999",
    "-1e308",
    "9" * 400,
    "1,234",
    "9999-12-31T23:59:59-23:59",
    "0001-01-01",
    "[" * 3000,
    "\0",
]
SCALARS = st.sampled_from([None, True, -1, 0, 2**63, 2**64, -(2**70), 1e308, *AWKWARD]) | st.floats() | st.text()
VALUES = SCALARS | st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@st.composite
def altered(draw, document, values=VALUES):
    """The document with a few values, at any depth, replaced or removed."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if found := list(slots(document)):
            parent, key = found[draw(st.integers(0, len(found) - 1))]
            parent[key] = draw(values)
            if draw(st.integers(0, 5)) == 5:
                del parent[key]
    return document


@st.composite
def damaged(draw, data):
    """The bytes with a few runs replaced, more often near the end, where a container file has its records."""
    pieces = st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b";", b"\xff" * 9 + b"\x01", b"\xfe" * 8 + b"\x7f"])
    for _ in range(draw(st.integers(1, 3))):
        at = max(len(data) - draw(st.integers(0, 200) | st.integers(0, len(data))), 0)
        data = data[:at] + draw(pieces) + data[at + draw(st.integers(0, 4)) :]
    return data


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        yield running


@pytest.fixture(scope="module")
def join(registry):
    with tempfile.TemporaryDirectory() as folder:
        codec = LedgerCodec(settings_with(f'registry.url = "{registry.url}"'))

        def run(settings, items):
            with contextlib.closing(SqliteStore(Path(folder) / "never-saved.sqlite", durable=False)) as store:
                engine = Engine(settings.rulebook(), store)
                assert engine.receive(*encoded(items)) == len(items)
                while not engine.advance(ticks.reached(NOW.replace(year=2027)), 1000):
                    pass
                for stream, _, value in engine.drain().outputs:
                    assert value is None or codec.decode(codec.encode(stream, value)) == value

        yield run


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_any_values_in_a_message(join, name, data):
    settings, inputs, document = SAMPLES[name]
    value = json.dumps(data.draw(altered(document))).encode()
    key = data.draw(st.just(b"1") | st.none() | st.binary(max_size=8))
    names = st.sampled_from(["ce_id", "ce_type", "Ce-Metadata", "ce-time"])
    headers = data.draw(st.lists(st.tuples(names, st.none() | st.binary() | st.text(st.characters())), max_size=2))
    items = Reader(settings, inputs).read(value, ORIGIN, NOW, key, headers)
    assert items or inputs or name == "resent"
    join(settings, items)


@pytest.mark.parametrize("inputs", [[], ["mine"]])
@given(
    st.sampled_from(
        [
            json.dumps(SCORE).encode(),
            gzip.compress(json.dumps(SCORE).encode(), mtime=0),
            b"\0\0\0\0\1" + json.dumps(SCORE).encode(),
            single_object(shipped("decision"), IN_AVRO),
        ]
    ).flatmap(damaged)
    | st.binary()
)
def test_any_bytes_in_a_message(join, inputs, value):
    settings = test_inputs.outcomes()
    items = Reader(settings, inputs).read(value, ORIGIN, NOW)
    assert items or inputs
    join(settings, items)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_any_bytes_in_a_file(join, tmp_path_factory, name, data):
    folder = tmp_path_factory.getbasetemp() / data.draw(st.sampled_from(["plain", "case_id=7.0/ticket=%41"]))
    folder.mkdir(parents=True, exist_ok=True)
    file, settings = folder / name, ESCAPED if "escaped" in name else test_files.DOCUMENTED
    input_name = "closed" if "closed" in name or "escaped" in name else None
    try:
        items = read_saved(settings, file, data.draw(damaged(FILES[name])), input_name)
    except SidecarError as error:
        assert str(error).startswith(f"cannot read {file}: ")
    else:
        for item in items:
            item.recorded = NOW
        join(settings, items)


@pytest.mark.slow
@given(altered(shipped("outcome"), VALUES | st.sampled_from(["null", "bytes", "Outcome", "array", "fixed", "decimal"])))
def test_any_schema_in_a_registry(registry, schema):
    message = single_object(shipped("outcome"), OUTCOME | {"event_time": IN_AVRO["event_time"]})[10:]
    settings = settings_with(f'registry.url = "{registry.url}"')
    assert len(Reader(settings).read(registry.add("s", schema) + message, ORIGIN, NOW)) == 1
