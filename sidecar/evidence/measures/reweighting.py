"""What the outcome rate would have been under another policy, by inverse propensity weighting."""

import math
from pathlib import Path
from typing import Any

import pyarrow as pa

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.target_policy import read_target_policy
from sidecar.evidence.statistics import Estimate

_LEAST_EFFECTIVE_SHARE = 0.1
_LEAST_EFFECTIVE_SIZE = 30
_MOST_UNSEEN = 0.01
# A propensity belongs to what the policy selected, whatever a person then did.
_WEIGHTED = """(
    SELECT case_id, value, selected, slot, coalesce(probability, 0) / propensity AS weight
    FROM (SELECT case_id, value, selected, propensity, coalesce(position, 1) AS slot FROM cohort)
    LEFT JOIN target_policy USING (selected, slot)
    WHERE value IS NOT NULL AND propensity > 0 AND slot IN (SELECT slot FROM target_policy)
)"""


def reweighted(cohort: Cohort, file: Path) -> dict[str, Any]:
    approver = cohort.path.reweighting_approved_by
    if approver is None:
        raise SidecarError(
            f"--target-policy needs paths.{cohort.scope.path}.reweighting_approved_by: a logged probability alone "
            "does not make an estimate causal, so name whoever has checked that the assignment was random"
        )
    rows = [{"selected": a, "slot": slot, "probability": p} for (a, slot), p in read_target_policy(file).items()]
    cohort.database.register("target_policy", pa.Table.from_pylist(rows))
    source = f"(FROM {_WEIGHTED} WHERE {cohort.values != 'text'})"
    (found,) = cohort.ratios(means={"ipw": "weight * value", "snipw": ("value", "weight")}, source=source)
    effective = cohort.one(
        f"""SELECT coalesce(sum(weight) ** 2 / nullif(sum(weight * weight), 0), 0) AS size
            FROM (SELECT sum(weight) AS weight FROM {source} GROUP BY case_id)"""
    )["size"]
    if not math.isfinite(effective):  # A propensity so small that its weight overflows.
        effective = 0
    result: dict[str, Any] = {}
    for name in ("ipw", "snipw"):
        # With no weight at all, the sum is 0 for want of evidence and not as an estimate.
        figure = found[name] if effective else Estimate(None, None, None)
        result |= {name: figure.value, f"{name}_interval": Estimate(figure.value, figure.low, figure.high)}
    return result | {
        "effective_n": effective,
        "labels": found["rows"],
        "cases": found["cases"],
        "approved_by": approver,
        "warning": " ".join(_warnings(cohort, found["rows"], found["cases"], effective)) or None,
    }


def _warnings(cohort: Cohort, used: int, cases: int, effective: float) -> list[str]:
    if cohort.values == "text":
        return ["The values are text, so there is no rate to estimate."]
    if not used:
        return ["No label has a value, a propensity and a position that the target policy lists."]
    warnings = []
    if effective < max(_LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE * cases):
        warnings.append(f"Overlap is poor: {cases:,} cases weigh as much as {effective:,.0f} would.")
    unseen = cohort.one(
        f"""SELECT coalesce(max(chance), 0) AS chance FROM (
            SELECT sum(probability) AS chance FROM target_policy ANTI JOIN {_WEIGHTED} USING (selected, slot)
            GROUP BY slot)"""
    )["chance"]
    if unseen > _MOST_UNSEEN:
        warnings.append(f"Overlap is poor: up to {unseen:.0%} of a position goes to actions with no valued label.")
    if used < cohort.size:
        warnings.append(
            f"{cohort.size - used:,} of {cohort.size:,} labels are left out for want of a value, a propensity or a "
            "listed position. The estimate holds only if they are like the rest."
        )
    return warnings
