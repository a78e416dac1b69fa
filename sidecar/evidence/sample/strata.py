"""The decisions that can be drawn, in their strata."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort, Within
from sidecar.evidence.errors import NotApplicable
from sidecar.evidence.statistics import Ratio
from sidecar.ledger.base import rfc3339
from sidecar.rules.codes import Ineligibility

MOST_STRATA = 200
_KEYS = {"score_band": "band", "action": "action", "overridden": "overridden"}
_LEAST_SPREAD = 0.05


class Stratum(Struct):
    group: dict[str, Any]
    population: int
    spread: float | None
    """A cautious guess at the standard deviation of its true values. None if nothing says how large amounts are."""
    size: int = 0
    """How many of its decisions are to be reviewed."""


def make_frame(cohort: Cohort, by: Sequence[str]) -> list[Stratum]:
    """Make the table `frame`, in which `stratum` is a decision's place in the list that is returned.

    It has every decision of the cohort, whatever its state, unless its subject has withheld consent.
    """
    if unknown := [name for name in by if name not in _KEYS and name not in cohort.path.attributes]:
        raise NotApplicable(f"cannot stratify by {unknown[0]}: use {', '.join([*_KEYS, *cohort.path.attributes])}")
    keys = {f"k{i}": _KEYS.get(name, f"attributes[$k{i}]") for i, name in enumerate(by)}
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE frame AS
            SELECT line, case_id, value, independent, independent_weight,
                {"".join(f"{sql} AS {key}, " for key, sql in keys.items())}
                dense_rank() OVER (ORDER BY {", ".join(keys) or "true"}) - 1 AS stratum
            FROM cohort WHERE NOT list_contains(ineligible, '{Ineligibility.NO_CONSENT}')""",
        {f"k{i}": name for i, name in enumerate(by) if name not in _KEYS},
    )
    count = cohort.one("SELECT count(DISTINCT stratum) AS count FROM frame")["count"]
    if not count:
        raise NotApplicable("the cohort has no decision to draw: check --path, --target, --from, --to and --as-of")
    if count > MOST_STRATA:
        raise SidecarError(f"--by gives {count:,} strata, and at most {MOST_STRATA} are allowed: leave a name out")
    truth = "as_number(independent.value)" if cohort.values == "binary" else "NULL"
    groups = cohort.ratios(
        means={"rate": Within(truth, "independent_weight", (0, 1))},
        by={"stratum": "stratum"} | {key: key for key in keys},
        source="frame",
    )
    amounts = _spread_of_amounts(cohort)
    strata = []
    for group in groups:
        names = {name: group[key] for name, key in zip(by, keys, strict=True)}
        if names.get("score_band") is not None:
            names["score_band"] = cohort.bands[names["score_band"]]
        strata.append(Stratum(names, group["rows"], _spread_of_share(group["rate"]) if _is_share(cohort) else amounts))
    return strata


def _is_share(cohort: Cohort) -> bool:
    return cohort.values != "number"


def _spread_of_share(rate: Ratio) -> float:
    """The spread at the rate nearest a half that earlier reviews allow. Scores and routine labels are what a sample
    is meant to check, so they have no say."""
    nearest = 0.5 if rate.low is None or rate.high is None else min(rate.high, max(rate.low, 0.5))
    return max(_LEAST_SPREAD, math.sqrt(nearest * (1 - nearest)))


def _spread_of_amounts(cohort: Cohort) -> float | None:
    if _is_share(cohort):
        return None
    spread = cohort.one("SELECT stddev_samp(coalesce(as_number(independent.value), value)) AS spread FROM frame")
    return spread["spread"] or None


def first_forgotten(cohort: Cohort, as_of: datetime) -> datetime | None:
    """The earliest time at which the sidecar may forget a decision of the cohort, and so refuse its review."""
    if (lifetime := cohort.rules.late_after) is None:
        return None
    first: datetime = cohort.one("SELECT min(decision_time) AS first FROM cohort")["first"].replace(tzinfo=UTC)
    if first + lifetime <= as_of:
        start = (as_of - lifetime + timedelta(days=1)).replace(microsecond=0)
        raise SidecarError(
            f"the sidecar forgets a decision once its labels have been mature for `keep`, and would refuse reviews of "
            f"those made before {rfc3339(as_of - lifetime)}: draw with --from {rfc3339(start)} or later, or raise keep"
        )
    return first + lifetime
