"""Reads a decimal as Kafka Connect writes it: the bytes of an integer, in base64, with its scale given elsewhere."""

import base64
from typing import Any

MAX_SCALE = 100
_MAX_BYTES = 100


def from_base64(value: Any, scale: int | None) -> int | float:
    """A number stays as it is, and a map of `scale` and `value` has its own scale. Raises ValueError."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    if isinstance(value, dict):
        value, scale = value.get("value"), value.get("scale")
    if type(scale) is not int or abs(scale) > MAX_SCALE:
        raise ValueError("the decimal has no scale: set scale to the number of digits after its point")
    try:
        data = value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
    except (TypeError, ValueError):
        data = b""
    if not 0 < len(data) <= _MAX_BYTES:
        raise ValueError("it is not a decimal in base64")
    numerator, denominator = int.from_bytes(data, signed=True) * 10 ** max(-scale, 0), 10 ** max(scale, 0)
    whole, rest = divmod(numerator, denominator)
    return numerator / denominator if rest else whole  # type: ignore[no-any-return]
