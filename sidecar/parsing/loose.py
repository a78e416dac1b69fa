"""Mends the fields of a native record that a data frame or a database wrote in a type of its own."""

import math
import re
from contextlib import suppress
from typing import Any

from sidecar.parsing import cells
from sidecar.parsing.native_types import int_if_whole

NEVER_NAN = ("value", "propensity", "sample_probability", "sequence")
"""A NaN means missing, except in these fields, where a missing value has a meaning of its own."""
_JUST_OVER_ONE = 1 + 1e-6
"""Probabilities that are added up in 32 bits can pass 1 by a few steps of 1.2e-7."""
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def mended(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that can be mended, with their new values. The others are left for the record's checks to refuse."""
    changes = {}
    for name, value in fields.items():
        with suppress(ValueError):
            if value is not None and (better := _mended(name, value)) is not value:
                changes[name] = better
    return changes


def _mended(name: str, value: Any) -> Any:
    if name in cells.BOOLEANS:
        return cells.boolean(value)
    if name in cells.ACTIONS and isinstance(value, bool):
        return cells.text(value)
    if name in ("propensity", "sample_probability") and isinstance(value, float) and 1 < value <= _JUST_OVER_ONE:
        return 1
    if name in ("position", "sequence"):  # BigQuery and Protobuf write a 64-bit integer as text.
        return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else int_if_whole(value)
    if name == "scores" and isinstance(value, dict) and None in value.values():
        return {key: score for key, score in value.items() if score is not None}
    return value
