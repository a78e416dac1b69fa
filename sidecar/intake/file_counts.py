"""Counts what the files of a replay leave out, and names those that give nothing."""

from collections.abc import Iterator
from pathlib import Path

from sidecar.intake import left_out
from sidecar.intake.files import Progress, read_messages
from sidecar.rules.messages import Item
from sidecar.settings import Settings

_NAMED = 5


class FileCounts:
    def __init__(self) -> None:
        self.tally = left_out.Tally()
        self._empty: list[Path] = []
        self._all_left_out: list[Path] = []

    def read(self, settings: Settings, file: Path, input_name: str | None, progress: Progress) -> Iterator[list[Item]]:
        has_messages = has_items = False
        for items in read_messages(settings, file, input_name, progress, self.tally):
            has_messages, has_items = True, has_items or bool(items)
            yield items
        if not has_items:
            (self._all_left_out if has_messages else self._empty).append(file)

    def lines(self) -> Iterator[str]:
        yield from left_out.lines(self.tally)
        if self._all_left_out:
            yield f"Warning: everything was left out of {_listed(self._all_left_out)}."
        if self._empty:
            yield f"Warning: there are no records in {_listed(self._empty)}."


def _listed(files: list[Path]) -> str:
    more = f" and {len(files) - _NAMED:,} more" if len(files) > _NAMED else ""
    return ", ".join(map(str, files[:_NAMED])) + more
