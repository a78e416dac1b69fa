"""Shares reviews out among the strata, and says what margin of error they will give."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence

from sidecar.errors import SidecarError
from sidecar.evidence.sample.strata import Stratum
from sidecar.evidence.statistics import Z

MOST_REVIEWS = 100_000
_ENOUGH_TO_COMPARE = 30


def allocate(strata: Sequence[Stratum], size: int) -> None:
    """Set each stratum's `size`.

    Up to half of the reviews go to giving every stratum 30, so that a rare one can be judged by itself. Each of the
    others goes where it narrows the overall interval most, which is Neyman's allocation.
    """
    if size < len(strata):
        raise SidecarError(
            f"each of the {len(strata)} strata needs a review: raise --size, or leave a name out of --by"
        )
    least = max(1, min(_ENOUGH_TO_COMPARE, size // (2 * len(strata))))
    for stratum in strata:
        stratum.size = min(stratum.population, least)
    queue = [(-_gain(one), number) for number, one in enumerate(strata) if one.size < one.population]
    heapq.heapify(queue)
    for _ in range(min(size, sum(one.population for one in strata)) - sum(one.size for one in strata)):
        stratum = strata[number := heapq.heappop(queue)[1]]
        stratum.size += 1
        if stratum.size < stratum.population:
            heapq.heappush(queue, (-_gain(stratum), number))


def _gain(stratum: Stratum) -> float:
    """How much one more review lowers the variance of the estimated total."""
    return (stratum.population * (stratum.spread or 1)) ** 2 / (stratum.size * (stratum.size + 1))


def margin_of(strata: Sequence[Stratum]) -> float | None:
    """Half the width of the 95% interval of the overall rate, if every review comes back."""
    if any(one.spread is None for one in strata):
        return None
    variance = sum((one.population * (one.spread or 0)) ** 2 / one.size for one in strata)
    return Z * math.sqrt(variance) / sum(one.population for one in strata)


def allocate_for_margin(strata: Sequence[Stratum], margin: float) -> None:
    """Allocate the fewest reviews that give this margin, or as many as there can be if none do."""
    if any(one.spread is None for one in strata):
        raise SidecarError(
            "no two labels differ in amount, so no margin can be planned: review a few with --size first"
        )

    def is_enough(size: int) -> bool:
        allocate(strata, size)
        return (margin_of(strata) or 0) <= margin

    sizes = range(len(strata), min(MOST_REVIEWS, sum(one.population for one in strata)) + 1)
    allocate(strata, sizes[min(len(sizes) - 1, bisect_left(sizes, True, key=is_enough))])
