"""What a replay found, in a few lines."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from sidecar.rules.context import Counts
from sidecar.rules.ledger import STATES, to_json
from sidecar.terminal import escaped


@dataclass(frozen=True)
class Summary:
    folder: Path | str
    clock: datetime | None
    counts: Counts
    levels: Counts
    left_out: int
    unread: list[str]
    """Sentences on what the inputs left out, and on the files that gave nothing."""

    def text(self) -> str:
        results = self._totals(self.counts, "records", 2)
        lines = [
            f"Read {results.total():,} records: {results['accepted']:,} accepted, "
            f"{results['duplicate']:,} duplicates, {results['quarantined']:,} refused"
            + (f", {results['erased']:,} discarded as erased." if results["erased"] else ".")
        ]
        lines += map(escaped, self.unread)
        if self.left_out:
            lines.append(f"Left out {self.left_out:,} that were recorded after --as-of.")
        if self.clock:
            lines.append(f"The clock ends at {msgspec.json.decode(to_json(self.clock))}.")
        labels = {key[1:]: int(count) for key, count in self.levels.items() if key[0] == "labels" and count}
        for path, target in sorted({key[:2] for key in labels}):
            mine = {key[2:]: count for key, count in labels.items() if key[:2] == (path, target)}
            total = sum(mine.values())
            traceable = sum(count for key, count in mine.items() if key[1] == "traceable")
            lines += ["", f"{path} / {target}: {total:,} labels, {_share(traceable, total)} traceable"]
            for state in STATES:
                if count := sum(count for key, count in mine.items() if key[0] == state):
                    lines.append(f"  {state:<12} {count:>10,} {_share(count, total):>7}")
        if awaited := self._totals(self.levels, "awaiting", 2):
            lines += ["", "Still awaited: " + ", ".join(f"{part} ({count:,})" for part, count in awaited.items())]
        still_open = self._totals(self.levels, "quarantine_open", 1)
        lines += ["", f"Open in quarantine: {still_open.total():,}"]
        lines += [f"  {reason:<24} {count:>10,}" for reason, count in still_open.most_common(8)]
        return "\n".join([*lines, "", f"The ledger is in {self.folder}"])

    @staticmethod
    def _totals(counts: Counts, name: str, by: int) -> Counter[str]:
        totals = Counter[str]()
        for key, count in counts.items():
            if key[0] == name:
                totals[key[by]] += int(count)
        return +totals


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{part * 1000 // whole / 10:.1f}%"
