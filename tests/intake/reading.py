"""Short ways to read a message or a file, and to see the result as plain data."""

import io
import json
from datetime import UTC, datetime
from pathlib import Path

import cramjam
import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from sidecar.intake.files import read_file
from sidecar.intake.forwarded import native_json
from sidecar.intake.reader import Reader
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import parse_settings

ROOT = Path(__file__).parents[2]
NOW = datetime(2026, 5, 4, 12, tzinfo=UTC)
TIME = "2026-03-01T09:30:00Z"
ORIGIN = Origin("topic", 0, 7)
PATHS = """
[paths.support]
attributes = ["region"]
targets.needed = { window = "14d", sources.helpdesk = { kind = "exposed" } }
targets.verdict = { window = "14d", type = "category", sources.helpdesk = { kind = "exposed" } }
targets.grade = { window = "14d", type = "category", classes = ["NULL", "NA", "3"], sources.qa = { kind = "exposed" } }
"""
DECISION = {"type": "decision", "path": "support", "decision_id": "d1", "event_time": TIME, "selected": "general"}
OUTCOME = {"type": "outcome", "path": "support", "decision_id": "d1", "event_time": TIME}
OUTCOME |= {"target": "needed", "source": "helpdesk", "value": 1}


def settings_with(text="", file=Path("settings")):
    return parse_settings(text + PATHS, file=file)


def read(settings, value, inputs=(), key=None, headers=None):
    data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return Reader(settings, inputs).read(data, ORIGIN, NOW, key, headers and list(headers.items()))


def read_saved(settings, file, content, name=None):
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_file(settings, file, name, int))


def records(items):
    assert all(isinstance(item, Arrival) for item in items), items
    return [json.loads(native_json(item)) for item in items]


def refusal(items, reason="invalid"):
    [item] = items
    assert isinstance(item, Refusal) and item.reason == reason, item
    return item


def record_schema(name="Event", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro(schema, document):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, document)
    return out.getvalue()


def single_object(schema, document):
    mark = bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))
    return b"\xc3\x01" + mark + avro(schema, document)


def container(schema, documents, codec="null"):
    if codec == "zstandard":  # fastavro would need another library to write it.
        return framed(
            schema, codec, len(documents), cramjam.zstd.compress(b"".join(avro(schema, d) for d in documents))
        )
    out = io.BytesIO()
    fastavro.writer(out, schema, documents, codec=codec, sync_marker=b"s" * 16)
    return out.getvalue()


def framed(schema, codec, count, block):
    """A container file around one block, whatever that holds."""
    header = avro({"type": "map", "values": "string"}, {"avro.schema": json.dumps(schema), "avro.codec": codec})
    return b"Obj\x01" + header + b"s" * 16 + avro("long", count) + avro("bytes", bytes(block)) + b"s" * 16


def parquet(table, **options):
    """A Parquet file of an Arrow table, or of a list of records."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(table, list):
        names = dict.fromkeys(name for row in table for name in row)
        table = {name: [row.get(name) for row in table] for name in names}
    pq.write_table(pa.table(table), out := io.BytesIO(), **options)
    return out.getvalue()


def shipped(name, version="v2"):
    return json.loads((ROOT / "schemas" / version / f"{name}.avsc").read_text())
