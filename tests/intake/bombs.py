"""Reads input that is past a limit, with the memory capped. Prints each case and what became of it."""

import gzip
import json
import resource
import sys
import zlib
from pathlib import Path

import cramjam
import psutil
from google.protobuf.internal.encoder import _VarintBytes

from sidecar.errors import SidecarError
from sidecar.intake.files import read_file
from sidecar.settings import parse_settings
from tests.intake.formats.protobuf import shop
from tests.intake.reading import (
    DECISION,
    avro,
    framed,
    read,
    record_schema,
    settings_with,
    shipped,
    single_object,
)
from tests.manual import blocks

MIB = 1 << 20
ROOM = 256 * MIB
NODE = record_schema("Node", next=["null", "Node"])
FLAGS = record_schema(all={"type": "array", "items": record_schema("Flag", on="boolean")})


def _protobuf_cases(folder):
    def field(tag, content):
        return tag + _VarintBytes(len(content)) + content

    settings, deep, packed = shop.settings_in(folder), b"", b""
    for _ in range(5000):
        deep = field(b"\x7a", deep)
        packed = field(b"\x92\x01", field(b"\x0a", b"x/shop.Closed") + field(b"\x12", packed))
    cases = {
        "bytes": field(b"\x6a", bytes(MIB)),
        "nesting": deep,
        "nesting of groups": b"\x0b" * 900_000,
        "nesting of Any": packed,
        "empty messages": b"\x7a\0" * 500_000,
        "values": field(b"\xaa\x01", bytes(1_000_001)),
    }
    return {f"Protobuf's {name}": (settings, ["closed"], value) for name, value in cases.items()}


def main(folder):
    (folder / "node.avsc").write_text(json.dumps(NODE))
    plain = settings_with('[inputs.nodes]\nschema_files = ["node.avsc"]', folder / "sidecar.toml")
    slates = parse_settings(blocks("docs/how-to/inputs.md", "toml")[2] + 'candidates = { body = "all" }')
    slate = json.loads(blocks("docs/how-to/inputs.md", "json")[2])
    zeros = gzip.compress(bytes(MIB)) * 1000
    squeezer = zlib.compressobj(wbits=-15)
    deflated = (squeezer.compress(bytes(MIB)) + squeezer.flush(zlib.Z_FULL_FLUSH)) * 1000
    inner = json.dumps(DECISION).encode()[:-1] + b',"attributes":{"a":'
    text = single_object(shipped("decision"), DECISION | {"event_time": 0, "attributes": {"a": {"json": "[" * 10**5}}})
    messages = {
        "bytes": (plain, [], b" " * (MIB + 1)),
        "nesting": (plain, [], inner + b"[" * 400_000 + b"]" * 400_000 + b"}}"),
        "nesting in an input": (plain, ["nodes"], b"[" * 900_000),
        "nesting in Avro's JSON": (plain, [], text),
        "recursive Avro": (plain, ["nodes"], single_object(NODE, {"next": None})[:10] + b"\2" * 900_000 + b"\0"),
        "gzip": (plain, [], zeros[: MIB // 2]),
        "gzip in an input": (plain, ["nodes"], zeros),
        "values": (plain, ["nodes"], gzip.compress(b"[" + b"{}," * 5_000_000 + b"0]")),
        "batch": (plain, ["nodes"], [{}] * 10_001),
        "rows": (slates, ["slates"], slate | {"slate": [{}] * 10_001}),
        "rows times a field": (slates, ["slates"], slate | {"slate": [{"sku": 1}] * 9000, "all": ["x" * 900_000]}),
        "rows times small values": (slates, ["slates"], slate | {"slate": [{"sku": 1}] * 9000, "all": [{}] * 200_000}),
    }
    messages |= _protobuf_cases(folder)
    flags = avro("long", 15 * MIB) + bytes(15 * MIB + 1)
    files = {
        "line.jsonl.gz": zeros[: len(zeros) // 1000 * 300],
        "row.csv.gz": gzip.compress(b"type,event_time\n") + zeros[: len(zeros) // 1000 * 300],
        "deflate.avro": framed(NODE, "deflate", 1, deflated),
        "zstandard.avro": framed(NODE, "zstandard", 1, bytes(cramjam.zstd.compress(bytes(MIB))) * 1000),
        "snappy.avro": framed(NODE, "snappy", 1, b"\xff\xff\xff\xff\x07" + bytes(10)),
        "record.avro": framed(FLAGS, "deflate", 1, zlib.compress(flags, wbits=-15)),
    }
    cap = psutil.Process().memory_info().vms + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for name, (settings, inputs, value) in messages.items():
        print(
            name, *(getattr(item, "reason", "accepted") for item in read(settings, value, inputs)), sep="\t", flush=True
        )
    for name, content in files.items():
        (folder / name).write_bytes(content)
        try:
            print(name, *(item.reason for item in read_file(plain, folder / name, None, int)), sep="\t", flush=True)
        except SidecarError as error:
            print(name, "too_large" if " over " in str(error) else error, sep="\t", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
