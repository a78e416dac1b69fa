"""CSV as people save it: any common separator, a title above the header, blank rows, and bad rows among the good."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TextIO

from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.rules import limits

_SEPARATORS = (",", ";", "\t", "|", "\x01")
_LINES_ABOVE_HEADER = 30
_LINES_PER_ROW = 500
_TAIL_CHARACTERS = 1 << 16
_MAX_ALIGNMENTS = 100
NULLS = frozenset(["", "NULL", "null", "\\N", "\\\\N", "NaN", "NaT", "#N/A"])
_IGNORED_IN_NAMES = dict.fromkeys(map(ord, " _-\t\n\u00a0\ufeff"))
NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    text: str


def fold(name: str) -> str:
    """Normalise a column's name, so that `Decision ID`, `decisionId` and `decision_id` are the same column."""
    return name.translate(_IGNORED_IN_NAMES).casefold()


def without_nulls(row: dict[str, Any], but: Collection[str] = ()) -> dict[str, Any]:
    return {name: cell for name, cell in row.items() if not (isinstance(cell, str) and cell in NULLS) or cell in but}


@dataclass(frozen=True)
class BadRow:
    fault: Fault
    raw: bytes


class Table:
    """Its header is the first line that has all the columns in `needed`, or else in `other`. Raises `Undecodable`.

    A table with no header is given its `columns`. Each row gets the cells of `partition` for columns that it lacks.
    Open `stream` with `surrogateescape`, so that a byte that is not UTF-8 spoils only its own row.
    """

    def __init__(
        self,
        stream: TextIO,
        needed: Collection[str],
        partition: Mapping[str, str],
        escape: str | None = None,
        columns: Sequence[str] = (),
        other: Collection[str] = (),
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
        self._lines = _lines(stream)
        self._ahead = deque(islice((line for line in self._lines if line.text.strip()), 1))
        self._ahead += islice(self._lines, _LINES_ABOVE_HEADER)
        self._taken: list[Line] = []
        self._escape = escape
        needed = _lacking(needed, list(partition))
        if not self._ahead:
            self.separator, self.header = ",", list(columns)
        elif columns:
            self.separator, self.header = self._find_separator(list(columns), needed), list(columns)
        else:
            self.separator, self.header = self._find_header(needed, other)
        self._folded = [fold(name) for name in self.header]
        self._partition = {name: partition[name] for name in _lacking(partition, self.header) if partition[name]}

    def has(self, columns: Collection[str]) -> bool:
        return not _lacking(columns, self.header)

    def _find_separator(self, columns: list[str], needed: Collection[str]) -> str:
        """The separator that gives the most of the first rows a cell for each column."""
        if self._ahead[0].text.lower().startswith("sep="):  # Excel's note of the separator.
            self._ahead.popleft()
        if missing := _lacking(needed, columns):
            raise Undecodable(f"the input's columns do not include {', '.join(map(repr, missing))}")
        folded, fitting = [fold(name) for name in columns if name], dict.fromkeys(_SEPARATORS, 0)
        if len(set(folded)) < len(folded):
            raise Undecodable("two of the input's columns have the same name: rename one")
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                for cells in self._reader((line.text for line in self._ahead), separator, strict=False):
                    fitting[separator] += len(cells) >= len(columns) and not any(cells[len(columns) :])
                    if not _lacking(folded, cells) and not _is_header(cells, [fold(name) for name in columns]):
                        raise Undecodable("it has a header that differs from the input's columns: remove columns")
        separator = max(fitting, key=fitting.__getitem__)
        if not fitting[separator]:
            raise Undecodable(f"no row near its top has {len(columns)} cells, one for each of the input's columns")
        return separator

    def _reader(self, lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
        if escape := self._escape:
            # `csv` drops every escape character, which would turn the null `\N` into `N`. One that escapes nothing is
            # therefore doubled first.
            pair, special = re.escape(escape) + "(.)", (escape, separator, '"', "\n", "\r")
            lines = (re.sub(pair, lambda it: it[0] if it[1] in special else escape + it[0], line) for line in lines)
        return csv.reader(lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=strict)

    def _split(self, line: str, separator: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(self._reader([line], separator, strict=False), [])]
        except csv.Error:
            return []

    def _find_header(self, needed: Collection[str], other: Collection[str]) -> tuple[str, list[str]]:
        fewest = list(needed)
        while self._ahead:
            text = self._ahead.popleft().text
            splits = [(separator, self._split(text, separator)) for separator in _SEPARATORS]
            wanted = other if other and any(not _lacking(other, names) for _, names in splits) else needed
            separator, names = max(splits, key=lambda split: (-len(_lacking(wanted, split[1])), len(split[1])))
            missing = _lacking(wanted, names)
            fewest = min(fewest, missing, key=len)
            if not missing and any(names):
                while not names[-1]:
                    names.pop()
                folded = [fold(name) for name in names if name]
                if len(set(folded)) < len(folded):
                    raise Undecodable("two columns of its header have the same name: rename one")
                if NOT_UTF8.search(text):
                    raise Undecodable("it is not in UTF-8: save it as CSV UTF-8")
                return separator, names
        raise Undecodable(
            f"no line near its top is a header with the column {', '.join(map(repr, fewest))}. "
            "If it has no header, set columns on an input"
        )

    def __iter__(self) -> Iterator[tuple[int, dict[str, str] | BadRow]]:
        """Each row with the number of its first line. An empty cell is left out."""
        while True:
            self._taken.clear()
            try:
                rows = self._reader(self._feed(), self.separator, strict=True)
                if (cells := next(rows, None)) is None:
                    return
                cells = [cell.strip() for cell in cells]
                if self._is_another_header(cells):
                    break
                if row := self._row(cells):
                    yield self._taken[0].number, row
            except (csv.Error, Fault) as error:
                # A stray quote takes in the lines after it. They are read again, so that only its own line is lost.
                (number, text), *rest = self._taken
                self._ahead.extendleft(reversed(rest))
                fault = error if isinstance(error, Fault) else Undecodable(f"Correct the row's quotes: {error}.")
                if not self._escape and isinstance(fault, Undecodable) and "\\" in text.replace("\\N", ""):
                    fault = Undecodable(f"{fault} If its backslashes are escapes, set escape = '\\' on an input.")
                kept = text[: limits.EXCERPT_BYTES] if isinstance(fault, TooLarge) else text.rstrip("\r\n")
                whole = text if isinstance(error, csv.Error) else "".join(line for _, line in self._taken)
                fault.with_partial_content(partial(self._possible_rows, whole))
                yield number, BadRow(fault, kept.encode(errors="surrogateescape"))
        raise Undecodable(f"line {self._taken[0].number} is a header with other columns: keep the tables in two files")

    def _is_another_header(self, cells: list[str]) -> bool:
        """Where files were put end to end, the rows below such a line would have their values in the wrong columns."""
        known = self._folded
        if not any(cell and fold(cell) in known for cell in (*cells[:2], *cells[-1:])) or _is_header(cells, known):
            return False
        shared = {fold(cell) for cell in cells if cell}.intersection(known)
        return len(shared) >= 2 and 2 * len(shared) > len(known)

    def _possible_rows(self, text: str) -> list[dict[str, str]]:
        """Each way to line up the cells of a bad row with the header, if the fault is in one place.

        These only tell which labels get a gap. They never become records, so bad bytes may be replaced.
        """
        text, width = NOT_UTF8.sub("\ufffd", text), len(self.header)
        cells = self._split(text, self.separator)
        if len(cells) < width:  # A stray quote has taken in the cells after it, or a cell is too long.
            cells = max(cells, [cell.strip().strip('"') for cell in text.split(self.separator)], key=len)
        rows, extra = [cells], len(cells) - width
        for at in reversed(range(min(width, len(cells) + 1, _MAX_ALIGNMENTS) if extra else 0)):
            if extra > 0:  # The cell at this place held separators.
                rows.append([*cells[:at], "", *cells[at + extra + 1 :]])
            else:
                rows.append([*cells[:at], *[""] * -extra, *cells[at:]])
        return [self._named(row) for row in rows]

    def _named(self, cells: list[str]) -> dict[str, str]:
        return self._partition | {name: cell for name, cell in zip(self.header, cells, strict=False) if name and cell}

    def _feed(self) -> Iterator[str]:
        size = 0
        while line := self._ahead.popleft() if self._ahead else next(self._lines, None):
            self._taken.append(line)
            size += len(line.text)
            if size > limits.RECORD_BYTES or len(self._taken) > _LINES_PER_ROW:
                if len(self._taken) > 1:
                    raise csv.Error("one is never closed")
                raise TooLarge(f"The row is over {limits.RECORD_BYTES} characters, so only its start is kept.")
            yield line.text

    def _row(self, cells: list[str]) -> dict[str, str] | None:
        width = len(self.header)
        if NULLS.issuperset(cells):
            return None
        if len(cells) < width or any(cells[width:]):
            raise Undecodable(f"The row has {len(cells)} cells and the header {width}: correct its separators.")
        if any(NOT_UTF8.search(text) for _, text in self._taken):
            raise Undecodable("The row is not in UTF-8: save the file as CSV UTF-8.")
        if _is_header(cells, self._folded):
            return None  # The header again, where files were put end to end.
        return self._named(cells)


def _lines(stream: TextIO) -> Iterator[Line]:
    """Yield each line. Of one that is too long, keep only the start and the end, either of which may hold its ids."""
    number = 0
    while line := stream.readline(limits.RECORD_BYTES + 1):
        number += 1
        rest, tail = line, ""
        while len(rest) > limits.RECORD_BYTES and not rest.endswith("\n"):
            rest = stream.readline(limits.RECORD_BYTES + 1)
            tail = (tail + rest)[-_TAIL_CHARACTERS:]
        yield Line(number, line + tail)


def _is_header(cells: list[str], folded: list[str]) -> bool:
    return all(fold(cell) == name for cell, name in zip(cells, folded, strict=False))


def _lacking(needed: Collection[str], names: list[str]) -> list[str]:
    present = {fold(name) for name in names}
    return [name for name in needed if fold(name) not in present]
