"""JSON and gzip, refused before they can fill the memory."""

import codecs
import gzip
import io
import zlib
from typing import Any

import msgspec

from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.parsing.remains import json_remains
from sidecar.rules import limits

GZIP = b"\x1f\x8b"
VALUES = 1_000_000
TOO_DEEP = f"Maps and lists are nested over {limits.NESTING} deep: flatten them."


def check_size(data: bytes) -> bytes:
    if len(data) > limits.DECOMPRESSED_BYTES:
        raise TooLarge(f"It is over {limits.DECOMPRESSED_BYTES} bytes once decompressed: send smaller batches.")
    return data


def check_json_size(data: bytes) -> bytes:
    try:
        return check_size(data)
    except TooLarge as fault:
        raise fault.leaving(lambda: json_remains(data)) from None


def gunzip(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            return check_json_size(stream.read(limits.DECOMPRESSED_BYTES + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise Undecodable(f"Its gzip is damaged: {error}.") from None


def values_in(data: bytes) -> int:
    """Roughly, and without decoding: a small value takes some 30 times its bytes once it is decoded."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def load_json(data: bytes) -> Any:
    try:
        return _decode(data)
    except Fault as fault:
        raise fault.leaving(lambda: json_remains(data)) from None


def _decode(data: bytes) -> Any:
    if len(data) > VALUES and values_in(check_size(data)) > VALUES:
        raise TooLarge(f"It holds over {VALUES} values: send smaller batches.")
    try:
        return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Undecodable(f"Send JSON in UTF-8: {error}.") from None
