"""Decodes JSON and gzip, and refuses input that would fill the memory once decoded."""

import codecs
import gzip
import io
import json
import zlib
from typing import Any

import msgspec

from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.rules import limits

GZIP = b"\x1f\x8b"
MAX_VALUES = 1_000_000
TOO_DEEP = f"Maps and lists are nested over {limits.NESTING} deep: flatten them."


def check_size(data: bytes) -> bytes:
    if len(data) > limits.DECOMPRESSED_BYTES:
        raise TooLarge(f"It is over {limits.DECOMPRESSED_BYTES} bytes once decompressed: send smaller batches.")
    return data


def check_json_size(data: bytes) -> bytes:
    try:
        return check_size(data)
    except TooLarge as fault:
        raise fault.with_partial_content(lambda: parse_partial_json(data)) from None


def without_bom(data: bytes) -> bytes:
    """Remove the byte order mark that Windows programs put at the start of UTF-8."""
    return data.removeprefix(codecs.BOM_UTF8)


def gunzip(data: bytes, limit: int) -> bytes:
    """Decompress at most `limit` + 1 bytes, so that the caller can tell whether the whole is over the limit."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            return stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Undecodable(f"Its gzip is damaged: {error}.") from None


def values_in(data: bytes) -> int:
    """Estimate how many values some JSON holds, without decoding it.

    A limit on bytes is not enough, since a small value takes some 30 times its bytes once it is decoded.
    """
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def may_hold_nan(data: bytes) -> bool:
    return b"NaN" in data or b"Infinity" in data


def without_nan(data: bytes) -> bytes:
    """Put digits in the place of each NaN and Infinity. This spoils text, so it serves only to check the structure."""
    return data.replace(b"NaN", b"100").replace(b"Infinity", b"10000000")


def json_elements(array: bytes) -> list[bytes]:
    """The elements of a JSON array as they were written, bare NaNs included. Raises what msgspec raises."""
    plain = without_nan(array)
    elements, end = [], plain.find(b"[") + 1
    for element in msgspec.json.decode(plain, type=list[msgspec.Raw]):
        start = plain.index(element, end)
        elements.append(array[start : (end := start + len(element))])
    return elements


def load_json(data: bytes) -> Any:
    """Decode JSON. A bare NaN or Infinity, which Python's `json` writes although JSON has none, becomes that float."""
    try:
        return _decode(data)
    except Fault as fault:
        raise fault.with_partial_content(lambda: parse_partial_json(data)) from None


def load_json_or_gzip(data: bytes) -> Any:
    """Decode JSON that may be gzipped."""
    return load_json(check_json_size(gunzip(data, limits.DECOMPRESSED_BYTES)) if data.startswith(GZIP) else data)


def _decode(data: bytes) -> Any:
    if len(data) > MAX_VALUES and values_in(check_size(data)) > MAX_VALUES:
        raise TooLarge(f"It holds over {MAX_VALUES} values: send smaller batches.")
    try:
        return _with_nan(without_bom(data))
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Undecodable(f"Send JSON in UTF-8: {error}.") from None


def _with_nan(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        if not may_hold_nan(data):
            raise
    msgspec.json.decode(without_nan(data))  # `json` would let more through, such as half a surrogate pair.
    return json.loads(data.decode())
