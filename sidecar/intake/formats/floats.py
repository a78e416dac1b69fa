"""Reads a 32-bit float as the number that its producer meant."""

import struct
from contextlib import suppress

_FLOAT = struct.Struct("f")


def as_written(value: float) -> float:
    """The shortest decimal that gives this float. Read as 0.699999988, 0.7 would fail a filter for 0.7."""
    for digits in range(6, 10):
        with suppress(OverflowError):
            if _FLOAT.pack(short := float(f"{value:.{digits}g}")) == _FLOAT.pack(value):
                return short
    return value
