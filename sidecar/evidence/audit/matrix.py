"""A confusion matrix that also counts the cases whose truth is unknown."""

from typing import NamedTuple

from msgspec import Struct

from sidecar.evidence.statistics import Ratio, ratio

CELLS = ("tp", "fp", "tn", "fn")


class Bounds(Struct, frozen=True):
    """The least and the most that a figure could be, if each mature label without a value might be 0 or 1."""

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


class _RateCounts(NamedTuple):
    """The arguments of `bounds_of` for one rate."""

    hits: int
    misses: int
    maybe_hits: int
    maybe_misses: int


class Matrix(Struct, kw_only=True):
    tp: int = 0
    fp: int = 0
    tn: int = 0
    fn: int = 0
    unlabelled_positive: int = 0
    """Mature, with a positive choice and no value: each is a true or a false positive."""
    unlabelled_negative: int = 0

    def add(self, positive: bool, truth: float | None, mature: bool, count: int) -> None:
        if truth is not None:
            cell = ("t" if positive == truth else "f") + ("p" if positive else "n")
        elif mature:
            cell = "unlabelled_positive" if positive else "unlabelled_negative"
        else:
            return
        setattr(self, cell, getattr(self, cell) + count)

    def _counts(self) -> dict[str, _RateCounts]:
        up, down = self.unlabelled_positive, self.unlabelled_negative
        return {
            "fpr": _RateCounts(self.fp, self.tn, up, down),
            "fnr": _RateCounts(self.fn, self.tp, down, up),
            "ppv": _RateCounts(self.tp, self.fp, up, up),
            "npv": _RateCounts(self.tn, self.fn, down, down),
            "accuracy": _RateCounts(self.tp + self.tn, self.fp + self.fn, up + down, up + down),
        }

    def rate_bounds(self) -> dict[str, Bounds | None]:
        return {name: bounds_of(*counts) for name, counts in self._counts().items()}

    def rates(self) -> dict[str, Ratio]:
        """The rates with their intervals, which are right only if the matrix counts each case once."""
        return {name: ratio(one.hits, one.hits + one.misses) for name, one in self._counts().items()}
