"""Checks that a weighted sample stands for its population: its weights should add up to the size of every part."""

import math
from collections.abc import Iterable

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import Sums

BEYOND_CHANCE = 3.5
"""In standard errors. It is high because many parts are checked at once."""
_LARGE_PART = 0.1
"""A part that is more than this share of the whole is unrepresented if it has no sample at all, chance or not."""
_WEIGHTS = {"sample": ("CASE WHEN w > 0 THEN w END", "w")}


def unrepresented(cohort: Cohort, table: str, divisions: Iterable[str]) -> float:
    """The share of a table's labels that the weights in its column `w` fail to account for, beyond chance.

    It finds a sample that chose itself or partly never came back, and rows that had no chance of being in it. The
    table is divided by each of the columns `divisions` in turn, and the worst result is taken.
    """
    (whole,) = cohort.sums(_WEIGHTS, source=table, once=True)
    size, sample = whole["rows"], whole["sample"]

    def shortfall(expected: float, found: float, sums: Sums) -> float:
        gap, heaviest = max(0.0, expected - found), max(1.0, sample.most)
        variance = sums.mm * (1 - 1 / heaviest) + gap * (heaviest - 1)
        return gap if gap > BEYOND_CHANCE * math.sqrt(variance) + 1e-9 * expected else 0.0

    # Two samples of one period each stand for all of it, so their weights add up to twice its size.
    scale = sample.m / size if shortfall(sample.m, size, sample) else 1
    missing = [shortfall(size, sample.m, sample)]
    for column in divisions:
        parts = [
            (one["rows"], one["sample"]) for one in cohort.sums(_WEIGHTS, by={"part": column}, source=table, once=True)
        ]
        missing.append(
            sum(
                rows if not sums.cases and rows > _LARGE_PART * size else shortfall(rows * scale, sums.m, sums) / scale
                for rows, sums in parts
            )
        )
    return float(max(missing) / size)
