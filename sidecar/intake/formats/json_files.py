"""Splits a file of JSON into its messages: one to a line, back to back, or the elements of one array."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from sidecar.parsing.bounded import load_json, may_hold_nan
from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.rules import limits
from sidecar.rules.ledger import to_json

LONGEST = limits.DECOMPRESSED_BYTES + 2
"""A message of this length has been cut short, because it is over the limit."""
_NEWLINE = ord("\n")
_SPREAD_OVER_LINES = re.compile(rb'\s*(?:\[\s*\n\s*\{|\[?\{\s*\n[ \t]+")')
_SPREAD_BELOW_TEXT = re.compile(rb"(?:[^\[{\n][^\n]*+\n|\n){1,30}(?:\[[ \t\r]*+\n\s*+\{|\{[ \t\r]*+\n[ \t]++\")")
_SEAM = re.compile(rb'\}(?:\s*+\])?+(?=\s*+(?:\[\s*+)?\{\s*+"\s*+[^,:}\]])')
"""The end of a value that another follows at once, as in `}{"id"`.

Valid JSON has this nowhere: outside a string it lacks a comma, and a string that ended at that quote would be followed
by one of the four excluded characters. So no state is needed to find it, and a damaged object spoils no later one.
"""
_SEAM_BYTES = 4096


def messages(stream: IO[bytes], start: bytes) -> Iterator[tuple[int, bytes]]:
    """Each message with its line, which several may share. In an array or indented JSON, with its number instead."""
    line, newline, _ = start.lstrip().partition(b"\n")
    first = line.strip()
    runs_on = newline and first.startswith(b"{") and first.count(b"{") > first.count(b"}")
    if not first.startswith((b"[", b"{")) and _SPREAD_BELOW_TEXT.match(start):
        raise Undecodable("it has text above its indented JSON: remove that")
    if not (first.startswith(b"[") or runs_on):
        return _by_line([stream])
    head = stream.read(limits.DECOMPRESSED_BYTES + 1)
    try:
        return enumerate(_elements(head), 1)
    except (Fault, RecursionError) as fault:
        is_spread, has_seam = _SPREAD_OVER_LINES.match(head), _SEAM.search(head)
        if is_spread and has_seam and first == b"{":
            return enumerate(_back_to_back(head, partial(stream.read, limits.RECORD_BYTES)), 1)
        is_one_array = first == b"[" or (b"\n" not in head.strip() and not has_seam)
        if isinstance(fault, TooLarge) and len(head) > limits.RECORD_BYTES and is_one_array:
            raise TooLarge("it is one JSON array, and too large to read as such: write a record to a line") from None
        if is_spread:  # Each line would be refused, and none would say what it was about.
            raise Undecodable(f"it is not one JSON value, nor one to a line. {fault}") from None
    return _by_line([io.BytesIO(head), stream])


def _elements(data: bytes) -> list[bytes]:
    whole = load_json(data)
    values = whole if isinstance(whole, list) else [whole]
    if may_hold_nan(data):  # `to_json` would write it as null, which deletes an outcome.
        return [json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode() for value in values]
    return [to_json(value) for value in values]


def _by_line(streams: list[IO[bytes]]) -> Iterator[tuple[int, bytes]]:
    """The streams are read one after the other, and a line may run on from one to the next."""
    part, number = b"", 0

    def rest_of_line() -> bytes:
        nonlocal part
        if not part or part[-1] == _NEWLINE:
            return b""
        part = streams[0].readline(limits.RECORD_BYTES) or streams[-1].readline(limits.RECORD_BYTES)
        return part

    for stream in streams:
        while part := stream.readline(limits.RECORD_BYTES):
            number += 1
            if part[-1] != _NEWLINE or _SEAM.search(part):
                yield from ((number, message) for message in _back_to_back(part, rest_of_line))
            elif message := part.strip():
                yield number, message


def _back_to_back(start: bytes, more: Callable[[], bytes]) -> Iterator[bytes]:
    held, searched, is_cut = bytearray(start), 0, False
    while True:
        begin = 0
        for end in [seam.end() for seam in _SEAM.finditer(held, searched)]:
            if not is_cut:
                yield bytes(held[begin:end].strip()[:LONGEST])
            begin, is_cut = end, False
        del held[:begin]
        if not is_cut and len(held) > LONGEST:
            yield bytes(held[:LONGEST])
            is_cut = True
        if is_cut:
            del held[:-_SEAM_BYTES]
        searched = max(len(held) - _SEAM_BYTES, 0)
        if not (part := more()):
            break
        held += part
    if not is_cut and (last := held.strip()):
        yield bytes(last)
