"""A confusion matrix that also counts the cases whose truth is unknown, and those that a drawn sample stands for."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct

from sidecar.evidence.statistics import Ratio, Sums, share

CELLS = ("tp", "fp", "tn", "fn")
_CHOICE_AND_TRUTH = {"tp": (True, 1), "fp": (True, 0), "tn": (False, 0), "fn": (False, 1)}
_RATES = {
    "fpr": (("fp",), ("tn",)),
    "fnr": (("fn",), ("tp",)),
    "ppv": (("tp",), ("fp",)),
    "npv": (("tn",), ("fn",)),
    "accuracy": (("tp", "tn"), ("fp", "fn")),
}
"""For each rate, the cells that are its hits, and those that are its misses."""
_CHANCE = 3
"""A sample is taken to cover its cases unless its weights fall short by more than this many standard errors."""


class Bounds(Struct, frozen=True):
    """The least and the most that a figure could be, if each case that no label stands for might be 0 or 1."""

    low: float
    high: float


def bounds_of(hits: float, misses: float, maybe_hits: float, maybe_misses: float) -> Bounds | None:
    """The bounds of hits / (hits + misses), given the cases whose truth is unknown.

    Each of `maybe_hits` is either a hit or not counted at all, and each of `maybe_misses` a miss or not counted.
    """
    least, most = hits + misses + maybe_misses, hits + misses + maybe_hits
    if not least and not most:
        return None
    return Bounds(hits / least if least else 1.0, (hits + maybe_hits) / most if most else 0.0)


@dataclass(frozen=True)
class Mass:
    """A number of labels, with the sum of their weights and of the squares of their weights."""

    count: int = 0
    weight: float = 0
    squares: float = 0

    @classmethod
    def of(cls, count: int, weight: float = 1) -> "Mass":
        return cls(count, count * weight, count * weight * weight)

    def __add__(self, other: "Mass") -> "Mass":
        return Mass(self.count + other.count, self.weight + other.weight, self.squares + other.squares)


def total(masses: Iterable[Mass]) -> Mass:
    return sum(masses, Mass())


def sums_of(parts: Iterable[tuple[float, Mass]]) -> Sums:
    """The sums for a weighted mean, from each value with the cases that have it. A case must be counted once."""
    seen = [(value, mass) for value, mass in parts if mass.count]
    whole, values = total(mass for _, mass in seen), [value for value, _ in seen] or [0]
    y, vv = (sum(value**power * mass.weight for value, mass in seen) for power in (1, 2))
    ym, yy = (sum(value**power * mass.squares for value, mass in seen) for power in (1, 2))
    return Sums(whole.count, y, whole.weight, yy, ym, whole.squares, whole.squares, vv, min(values), max(values))


class Matrix(Struct, kw_only=True):
    tp: float = 0
    fp: float = 0
    tn: float = 0
    fn: float = 0
    unlabelled_positive: float = 0
    """Mature, with a positive choice and no value: each is a true or a false positive."""
    unlabelled_negative: float = 0

    def rate_bounds(self) -> dict[str, Bounds | None]:
        up, down = self.unlabelled_positive, self.unlabelled_negative
        return {
            "fpr": bounds_of(self.fp, self.tn, up, down),
            "fnr": bounds_of(self.fn, self.tp, down, up),
            "ppv": bounds_of(self.tp, self.fp, up, up),
            "npv": bounds_of(self.tn, self.fn, down, down),
            "accuracy": bounds_of(self.tp + self.tn, self.fp + self.fn, up + down, up + down),
        }


class Cells:
    """Mature labels by choice and truth. Either is None where it is not known."""

    def __init__(self) -> None:
        self._masses = defaultdict[tuple[bool | None, float | None], Mass](Mass)

    def add(self, positive: bool | None, truth: float | None, mass: Mass) -> None:
        self._masses[positive, truth] += mass

    def __getitem__(self, cell: str) -> Mass:
        return self._masses[_CHOICE_AND_TRUTH[cell]]

    def labelled(self, truths: tuple[int, ...] = (0, 1)) -> Mass:
        return total(mass for (_, truth), mass in self._masses.items() if truth in truths)

    def is_weighted(self) -> bool:
        return not math.isclose(self.labelled().weight, self.labelled().count)

    def counted(self) -> Matrix:
        """The labels themselves, each counted once."""
        up, down = (self._masses[positive, None].count for positive in (True, False))
        return Matrix(**{cell: self[cell].count for cell in CELLS}, unlabelled_positive=up, unlabelled_negative=down)

    def weighted(self) -> Matrix:
        """The cases that the labels stand for. Only a case that none stands for is unlabelled."""
        if not self.is_weighted():
            return self.counted()
        up, down = map(self._uncovered, (True, False))
        return Matrix(**{cell: self[cell].weight for cell in CELLS}, unlabelled_positive=up, unlabelled_negative=down)

    def rates(self) -> dict[str, Ratio]:
        return {
            name: share(sums_of((cell in hits, self[cell]) for cell in (*hits, *misses)))
            for name, (hits, misses) in _RATES.items()
        }

    def uncovered(self) -> float:
        return sum(map(self._uncovered, (True, False, None)))

    def outcome_bounds(self) -> Bounds | None:
        return bounds_of(self.labelled((1,)).weight, self.labelled((0,)).weight, self.uncovered(), self.uncovered())

    def _uncovered(self, positive: bool | None) -> float:
        """How many cases with this choice have no value, and had no chance to be drawn.

        A drawn label of weight w stands for w - 1 others. If all of those together are far fewer than the cases
        without a value, the sample was drawn from only some of them.
        """
        missing, seen = self._masses[positive, None].count, self._masses[positive, 0] + self._masses[positive, 1]
        if math.isclose(seen.weight, seen.count):
            return missing
        stood_for = seen.weight - seen.count
        error = math.sqrt(missing * (seen.squares - seen.weight) / stood_for)
        return missing - stood_for if missing - stood_for > _CHANCE * error else 0
