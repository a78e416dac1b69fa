"""Splits the body of a request into its messages, and rejects a body that is past the limits."""

import re
from functools import cache
from itertools import islice

import msgspec

from sidecar.parsing.bounded import GZIP, gunzip, json_elements, without_bom, without_nan
from sidecar.parsing.faults import Undecodable
from sidecar.rules import limits

_LINE = re.compile(rb"\S[^\r\n]*")
_OBJECT_ON_A_LINE = re.compile(rb"^\{[^\n]*\}[ \t\r]*$", re.MULTILINE)


class Rejected(Exception):
    """The whole request is answered with the error `status`, and none of its records is stored."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large(limit: int) -> Rejected:
    return Rejected(413, f"the body is over {limit} bytes (http.max_body_bytes): send fewer records at a time")


def is_gzip(encoding: str) -> bool:
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise Rejected(415, "send the body as it is, or with Content-Encoding: gzip")
    return encoding.endswith("gzip")


def decompress(body: bytes, limit: int) -> bytes:
    try:
        plain = gunzip(body, limit)
    except Undecodable:
        raise Rejected(400, "Content-Encoding says gzip, but the body is not gzip, or is cut short") from None
    if len(plain) > limit:
        raise too_large(limit)
    return plain


def is_longer(array: bytes, most: int) -> bool:
    """Whether a JSON array has over `most` elements. It reads no further than that, and builds none of them."""
    if array.count(b",") < most or not array.lstrip().startswith(b"["):
        return False
    try:
        msgspec.json.decode(array, type=_array_of_at_most(most))
    except msgspec.ValidationError:
        return True
    return False


@cache
def _array_of_at_most(length: int) -> type[msgspec.Struct]:
    """A type that fails to decode as soon as an array has more than `length` elements.

    msgspec checks a list's `max_length` only after building the whole list. With a struct, it stops at the last field.
    """
    fields = [(f"element_{n}", msgspec.Raw, None) for n in range(length)]
    return msgspec.defstruct("Array", fields, array_like=True, forbid_unknown_fields=True)


def _too_many(most: int) -> Rejected:
    return Rejected(413, f"the body has over {most} records (http.max_records): send fewer at a time")


def split(body: bytes, most: int) -> list[bytes]:
    """The records of a JSON object, a JSON array or JSON Lines. A malformed object is passed on as one record."""
    if body.startswith(GZIP):
        raise Rejected(400, "the body is gzip: say so, with the header Content-Encoding: gzip")
    body = without_bom(body).strip()
    if not body:
        raise Rejected(400, "the body is empty: send a JSON object, an array of them, or one to a line")
    array = body if body.startswith(b"[") else b"[%b]" % body
    try:
        if is_longer(without_nan(array), most):
            raise _too_many(most)
        parts = json_elements(array)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if body.startswith(b"["):  # Taking it as one bad record would acknowledge the good ones inside it.
            raise Rejected(400, f"the array is not valid JSON, so none of it is stored: {error}") from None
        if _OBJECT_ON_A_LINE.search(body):
            parts = [line[0].rstrip() for line in islice(_LINE.finditer(body), most + 1)]
        elif len(body) > limits.RECORD_BYTES:  # Quarantine would keep only an excerpt, so the sender must keep it.
            raise Rejected(400, f"the body is neither JSON nor JSON Lines: {error}") from None
        else:
            parts = [body]
    if len(parts) > most:
        raise _too_many(most)
    return parts
