"""The sidecar's own Avro schemas, and how free-form maps and lists are written in them.

A scalar in such a map is written as itself, and anything else as a `Json` record. So no schema is recursive, and
tools that turn Avro into tables can read them all.
"""

import functools
from pathlib import Path
from typing import Any

import msgspec

from sidecar.intake.formats.avro import Schema
from sidecar.parsing.bounded import load_json
from sidecar.rules.records import FREE_FORM, TYPE_NAMES

RECORDS_IN = tuple(TYPE_NAMES.values())
VERSIONS = ("v1", "v2")
"""A released file never changes, since messages name it by its fingerprint. All share the namespace `provenance.v1`,
as a registry takes a record with another name for an incompatible one."""
JSON = "provenance.v1.Json"

_PACKAGE = Path(__file__).parents[2]
FOLDER = (_PACKAGE if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent) / "schemas"
"""Inside the package once it is installed, and beside it in a checkout."""


def text_of(name: str) -> str:
    return (FOLDER / VERSIONS[-1] / f"{name}.avsc").read_text(encoding="utf-8")


@functools.cache
def own(name: str) -> Schema:
    return Schema(text_of(name))


@functools.cache
def for_input() -> list[Schema]:
    """Every version of every schema that a producer may write with."""
    files = (FOLDER / version / f"{name}.avsc" for version in VERSIONS for name in RECORDS_IN)
    return [Schema(file.read_bytes()) for file in files if file.exists()]


def pack(value: dict[str, Any] | list[Any]) -> dict[str, Any] | list[Any]:
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    return [_packed(item) for item in value]


def unpack(document: Any) -> Any:
    """Undo `pack` in place, wherever a record or one inside it has a free-form field."""
    if isinstance(document, list):
        for item in document:
            unpack(item)
    elif isinstance(document, dict):
        for name, value in document.items():
            if name not in FREE_FORM:
                if isinstance(value, (dict, list)):
                    unpack(value)
            elif isinstance(value, dict):
                document[name] = {key: _unpacked(item) for key, item in value.items()}
            elif isinstance(value, list):
                document[name] = [_unpacked(item) for item in value]
    return document


def _packed(value: Any) -> Any:
    if isinstance(value, (dict, list)) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return {"json": msgspec.json.encode(value).decode()}
    return value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("json"), str):
        return load_json(value["json"].encode())
    return value


def as_json(schema: Schema, document: Any) -> Any:
    """Unpack the free-form fields of a document if `schema` is one of ours. A user's own schema has none."""
    return unpack(document) if JSON in schema.named else document
