"""Reads a target policy: a CSV file with the chance of each action in each position."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sidecar.errors import SidecarError

_MAX_BYTES = 16 << 20
_LINES_ABOVE_HEADER = 20
_ROUNDING = 0.01
_COLUMNS = ("action", "position", "probability")


def read_target_policy(file: Path) -> dict[tuple[str, int], float]:
    """With no `position` column, every action is in position 1."""
    chances: dict[tuple[str, int], float] = {}
    totals: dict[int, float] = defaultdict(float)
    for line, row in _rows(file):
        where = f"{file}, line {line}"
        action, position = row.get("action", ""), _number(row.get("position", "1"))
        chance = _number(row.get("probability", ""))
        if not action:
            raise SidecarError(f"{where}: the action is empty")
        if not (1 <= position < 2**31 and position.is_integer()):
            raise SidecarError(f"{where}: the position {row.get('position', '')[:40]!r} is not a whole number from 1")
        if not 0 <= chance <= 1:
            raise SidecarError(f"{where}: the probability {row.get('probability', '')[:40]!r} is not from 0 to 1")
        if (action, int(position)) in chances:
            raise SidecarError(f"{where}: action {action[:40]} is listed twice for position {position:g}")
        chances[action, int(position)] = chance
        totals[int(position)] += chance
    if not chances:
        raise SidecarError(f"{file} lists no actions")
    for slot, total in totals.items():
        if abs(total - 1) > _ROUNDING + 1e-9:
            raise SidecarError(f"{file}: the probabilities of position {slot} add up to {total:.4g}, and not to 1")
    return chances


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise SidecarError(f"{file}: a target policy can be {_MAX_BYTES} characters at most")
        lines = text.split("\n")
        start, separator, names = _header(file, lines)
        reader = csv.reader((line + "\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(names) :]):
                raise SidecarError(f"{file}, line {start + reader.line_num}: there are more cells than in the header")
            if any(cells) and [cell.lower() for cell in cells] != names:
                yield start + reader.line_num, dict(zip(names, cells + [""] * len(names), strict=False))
    except OSError as error:
        raise SidecarError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SidecarError(f"{file}: save the target policy as UTF-8") from None
    except csv.Error as error:
        raise SidecarError(f"{file} is not CSV: {error}") from None


def _header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[: _LINES_ABOVE_HEADER + 1], 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            if "action" in names and "probability" in names:
                if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                    raise SidecarError(f"{file}, line {number}: there are two columns named {twice[0]}")
                return number, separator, names
    raise SidecarError(f"{file} has no header with the columns {', '.join(_COLUMNS)}")


def _number(text: str) -> float:
    """A comma is a decimal mark: no probability or position is large enough to group its digits."""
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan
