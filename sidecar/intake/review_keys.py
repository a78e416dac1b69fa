"""The `review_key` of a row in a sample's file: everything that a review needs except its value.

It lets the file be read back with nothing beside it. It is scrambled, because a reviewer who could see which rows share
a stratum could guess their scores. It is no secret, since anyone with this code can read it.
"""

import base64
import hashlib
import struct
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from sidecar.rules.ticks import EPOCH

EVENT_ID_PREFIX = "draw-"
_VERSION = "r1"
_CHECK_BYTES = 6
_NUMBERS = struct.Struct(">8s5I3q")
"""They have a fixed width, so that the length of a key says nothing about its stratum."""
_MICROSECOND = timedelta(microseconds=1)


class DrawnStratum(NamedTuple):
    """One stratum of a draw. `size` of its `population` decisions were drawn."""

    path: str
    target: str
    source: str
    draw: str
    """The id of the draw, as 16 hexadecimal digits."""
    number: int
    population: int
    size: int
    draw_population: int
    draw_size: int
    first_decision: datetime
    last_decision: datetime
    as_of: datetime

    @property
    def event_id(self) -> str:
        """The journal's entry and each review have this id, which is how a review finds its stratum."""
        return f"{EVENT_ID_PREFIX}{self.draw}-{self.number}"

    def record(self) -> dict[str, Any]:
        """The native record by which the journal learns of it."""
        names = {name: getattr(self, name) for name in ("path", "target", "source", "event_id")}
        facts = ("draw", "population", "size", "draw_population", "draw_size", "first_decision", "last_decision")
        definition = msgspec.to_builtins({name: getattr(self, name) for name in facts})
        return {"type": "draw", "event_time": self.as_of.isoformat(), **names, "definition": definition}


def encode(stratum: DrawnStratum, decision_id: str) -> str:
    times = ((time - EPOCH) // _MICROSECOND for time in stratum[-3:])
    numbers = _NUMBERS.pack(bytes.fromhex(stratum.draw), *stratum[4:9], *times)
    plain = numbers + msgspec.msgpack.encode([stratum.path, stratum.target, stratum.source, decision_id])
    check = _check_of(plain)
    return _VERSION + base64.b32encode(check + _scrambled(plain, check)).decode().rstrip("=").lower()


def decode(key: str) -> tuple[DrawnStratum, str]:
    """The stratum and the decision id. Raises a ValueError if the key is not as it was written."""
    version, digits = key[: len(_VERSION)].lower(), key[len(_VERSION) :]
    data = base64.b32decode(digits + "=" * (-len(digits) % 8), casefold=True)
    check, plain = data[:_CHECK_BYTES], _scrambled(data[_CHECK_BYTES:], data[:_CHECK_BYTES])
    if version != _VERSION or len(plain) < _NUMBERS.size or check != _check_of(plain):
        raise ValueError("not a review key")
    draw, *counts, first, last, as_of = _NUMBERS.unpack_from(plain)
    path, target, source, decision_id = msgspec.msgpack.decode(plain[_NUMBERS.size :], type=tuple[str, str, str, str])
    times = [EPOCH + count * _MICROSECOND for count in (first, last, as_of)]
    return DrawnStratum._make([path, target, source, draw.hex(), *counts, *times]), decision_id


def _check_of(plain: bytes) -> bytes:
    return hashlib.blake2b(plain, digest_size=_CHECK_BYTES).digest()


def _scrambled(data: bytes, check: bytes) -> bytes:
    """Scrambling twice gives the data back."""
    return bytes(a ^ b for a, b in zip(data, hashlib.shake_128(check).digest(len(data)), strict=True))
