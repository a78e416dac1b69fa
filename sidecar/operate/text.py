"""Formats times, places and paragraphs for the operator's commands."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from sidecar.rules.ledger import OriginOut
from sidecar.terminal import WIDTH, escaped

_COMMAND = re.compile(r"(?<=run: )(sidecar .*?)\.(?: |$)")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def screen(lines: Iterable[str]) -> str:
    return "\n".join(map(escaped, lines))


def wrapped(text: str, indent: str) -> list[str]:
    """Wrap a paragraph. A command that it says to run gets an unbroken line of its own, so that it can be copied."""
    wrap = textwrap.TextWrapper(WIDTH, indent, indent, break_on_hyphens=False).wrap
    parts = enumerate(_COMMAND.split(text))
    return [line for number, part in parts for line in ([f"{indent}  {part}"] if number % 2 else wrap(part))]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def moment(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def exact(time: datetime) -> str:
    """A time with its microseconds, so that it can be typed into a command."""
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def span(length: timedelta) -> str:
    seconds = max(0.0, length.total_seconds())
    return next((f"{seconds / size:.1f} {unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds:.1f} s")


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())


def place(origin: OriginOut) -> str:
    if origin.file is not None:
        return f"{origin.file} line {origin.line}"
    return f"{origin.topic} partition {origin.partition} offset {origin.offset}"
