"""The policy that an estimate is for: a file of probabilities, or a cut on the logged score."""

import math
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from sidecar.errors import SidecarError
from sidecar.evidence import statistics
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.target_policy import read_target_policy


class Threshold(NamedTuple):
    """Select `above` when the score is at least `cut`, and otherwise `below`. The logs may show which they are."""

    cut: float
    above: str | None = None
    below: str | None = None


OtherPolicy = Path | Threshold


def register(cohort: Cohort, policy: OtherPolicy) -> tuple[str, str]:
    """Make the table `target_policy`, of each action's probability in each slot. Return SQL for the slot, and a title.

    A slot is a position, or a side of the cut.
    """
    if isinstance(policy, Threshold):
        if not math.isfinite(policy.cut):
            raise SidecarError("--target-threshold must be a finite number")
        above, below = _sides(cohort, policy)
        chances = {(above, 1): 1.0, (below, 0): 1.0}
        slot = f"(score >= '{policy.cut!r}'::DOUBLE)::INT"
        title = f"{above} at a score of {policy.cut:g} or more, otherwise {below}"
    else:
        chances, slot, title = read_target_policy(policy), "coalesce(position, 1)", policy.name
    rows = [{"selected": action, "slot": at, "probability": chance} for (action, at), chance in chances.items()]
    cohort.database.register("target_policy", pa.Table.from_pylist(rows))
    return slot, title


def _sides(cohort: Cohort, policy: Threshold) -> tuple[str, str]:
    scored = "(FROM cohort WHERE score IS NOT NULL AND selected IS NOT NULL)"
    scores = {
        one["name"]: one["score"]
        for one in cohort.ratios({}, {"score": "score"}, by={"name": "selected"}, source=scored)
    }
    for option, action in (("--above", policy.above), ("--below", policy.below)):
        if action is not None and action not in scores:
            raise SidecarError(f"{option} {action}: no decision with a score selected that action")
    if policy.above is not None and policy.below is not None:
        return policy.above, policy.below
    if len(scores) == 2:
        one, other = scores
        positive = [action for action in scores if action in cohort.path.audit.positive_actions]
        gap = statistics.difference(scores[one], scores[other])
        if policy.above is not None or policy.below is not None:
            return (one, other) if policy.above == one or policy.below == other else (other, one)
        if len(positive) == 1:
            return (one, other) if positive == [one] else (other, one)
        # Twice the interval, so that a policy that ignores the score is not given a direction by chance.
        if gap.value is not None and gap.low is not None and abs(gap.value) > 2 * (gap.value - gap.low):
            return (one, other) if gap.value > 0 else (other, one)
    raise SidecarError(
        "--target-threshold needs --above ACTION and --below ACTION here: the decisions with a score do not show "
        "one action for high scores and one for low scores"
    )
