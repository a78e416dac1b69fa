"""A confusion matrix that remembers the cases it could not place."""

from msgspec import Struct

from sidecar.evidence.statistics import Ratio, ratio

CELLS = ("tp", "fp", "tn", "fn")
RATES = ("fpr", "fnr", "ppv", "npv", "accuracy")


class Bounds(Struct, frozen=True):
    """The least and the most that a figure could be, if each mature label without a value might be 0 or 1."""

    low: float
    high: float


def bounds_of(hits: float, misses: float, maybe_hits: float, maybe_misses: float) -> Bounds | None:
    """Of hits / (hits + misses), where each `maybe` is either what it is named or outside the figure."""
    least, most = hits + misses + maybe_misses, hits + misses + maybe_hits
    if not least and not most:
        return None
    return Bounds(hits / least if least else 1.0, (hits + maybe_hits) / most if most else 0.0)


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

    def _parts(self) -> dict[str, tuple[int, int, int, int]]:
        up, down = self.unlabelled_positive, self.unlabelled_negative
        return {
            "fpr": (self.fp, self.tn, up, down),
            "fnr": (self.fn, self.tp, down, up),
            "ppv": (self.tp, self.fp, up, up),
            "npv": (self.tn, self.fn, down, down),
            "accuracy": (self.tp + self.tn, self.fp + self.fn, up + down, up + down),
        }

    def rate_bounds(self) -> dict[str, Bounds | None]:
        return {name: bounds_of(*parts) for name, parts in self._parts().items()}

    def rates(self) -> dict[str, Ratio]:
        """For a matrix that counts each case once."""
        return {name: ratio(hits, hits + misses) for name, (hits, misses, _, _) in self._parts().items()}
