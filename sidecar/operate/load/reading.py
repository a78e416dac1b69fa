"""Reads a load's files as `replay` does, and notes on the way what the command has to know of them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from tqdm import tqdm

from sidecar.intake.file_counts import FileCounts
from sidecar.intake.native import bears_on_a_label
from sidecar.operate.load import reviews
from sidecar.operate.load.completeness import Completeness
from sidecar.operate.load.repeats import Repeats
from sidecar.rules import admission
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import Heartbeat, Origin, Outcome
from sidecar.settings import Settings

Files = Sequence[tuple[Path, str | None]]
"""Each file with the name of its input, or None if it holds native records."""


class Reading:
    def __init__(self, settings: Settings, claims: Sequence[Completeness]) -> None:
        self._settings, self._rules, self._claims = settings, settings.rulebook(), claims
        self.counts = FileCounts()
        self.repeats = Repeats(self._rules, datetime.now(UTC))
        self.refused = 0
        self.matters = False
        """Whether any row is usable, or says enough to give a label a gap."""
        self.examples: list[Refusal] = []
        self._spans: dict[tuple[str, str], tuple[datetime, datetime]] = {}
        """For each path and source: the first and last recorded times of its outcomes."""
        self._with_heartbeats: set[tuple[str, str]] = set()

    def items(self, files: Files) -> Iterator[Item]:
        total = sum(file.stat().st_size for file, _ in files if file.is_file())
        with tqdm(desc="Reading", total=total or None, leave=False, unit="B", unit_scale=True, disable=None) as bar:
            for file, input_name in files:
                has_rows = False
                for items in self.counts.read(self._settings, file, input_name, bar.update):
                    has_rows = True
                    yield from items
                for claim in () if has_rows else self._claims:
                    claim.note_file_without_rows(str(file), input_name, is_blank=not file.stat().st_size)

    def noted(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items must have their recorded times."""
        file = None
        for item in items:
            if type(item) is Refusal:
                self._note_refusal(item)
            elif refusal := admission.objection(self._rules, item):
                self._note_refusal(refusal)
            else:
                if item.origin.source != file and reviews.begins_a_sample(item):
                    raise reviews.mixed_up(file)
                file = item.origin.source
                self._note_arrival(item)
            yield item

    def notes(self, now: datetime) -> Iterator[Arrival]:
        """For the journal: the spans in which loaded outcomes did not count as reports."""
        for (path, source), (first, last) in self._spans.items():
            record = Heartbeat(min(last, now), None, source, min(first, now))
            yield Arrival(now, Origin("load", -1, 0), b"", path, None, record, 0, covers=False)

    def uncovered(self) -> set[tuple[str, str]]:
        """The paths and silent sources that have outcomes in the files, and no heartbeat."""
        unheard = self._spans.keys() - self._with_heartbeats
        return {(path, source) for path, source in unheard if self._rules.paths[path].reads_silence(source)}

    def _note_refusal(self, refusal: Refusal) -> None:
        self.refused += 1
        self.matters = self.matters or bears_on_a_label(refusal)
        if len(self.examples) < 3:
            self.examples.append(refusal)
        for claim in self._claims:
            claim.note_refusal(refusal)

    def _note_arrival(self, arrival: Arrival) -> None:
        self.matters = True
        record = arrival.record
        if type(record) is Outcome:
            for claim in self._claims:
                claim.note_outcome(arrival, record)
            arrival.covers = False
            if (name := self._name(arrival.path, record.source))[1] in self._rules.paths[arrival.path].sources:
                first, last = self._spans.get(name, (arrival.recorded, arrival.recorded))
                self._spans[name] = min(first, arrival.recorded), max(last, arrival.recorded)
        elif type(record) is Heartbeat:
            self._with_heartbeats.add(self._name(arrival.path, record.source))
        else:
            self.repeats.note(arrival)

    def _name(self, path: str, source: str) -> tuple[str, str]:
        return path, self._rules.paths[path].source_name(source)
