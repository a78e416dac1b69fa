"""How long each source's outcomes take to come, and so how many of them the window cuts off."""

from datetime import timedelta
from typing import Any

from sidecar.evidence.cohort import Cohort, naive
from sidecar.evidence.statistics import NOTHING
from sidecar.evidence.summing import YesOrNo

_AGES = (
    *(timedelta(minutes=minutes) for minutes in (1, 10, 60, 360)),
    *(timedelta(days=days) for days in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730)),
)
# A correction keeps the time of the outcome that it corrects. A label has a `shared_case` here if it may have several
# outcomes of one source.
_DELAYS = """
    CREATE OR REPLACE TEMP TABLE delays AS
    SELECT shared_case,
        o.source, epoch(o.event_time - decision_time) AS happened,
        epoch(o.recorded_time - decision_time) AS recorded, epoch($as_of::TIMESTAMP - decision_time) AS age,
        1 / coalesce([r.sample_probability FOR r IN readings IF r.source = o.source][1], 1) AS weight
    FROM (
        SELECT coalesce(shared_case, CASE WHEN len(outcomes) < 2 THEN NULL
                WHEN len(outcomes) > 2 OR outcomes[1].source = outcomes[2].source THEN line END) AS shared_case,
            decision_time, readings, unnest(outcomes) AS o
        FROM cohort)
    WHERE o.corrects IS NULL AND o.value::VARCHAR <> 'null' AND list_contains($sources::VARCHAR[], o.source)"""


def maturity(cohort: Cohort) -> list[dict[str, Any]]:
    """A row for each source that has outcomes.

    Young decisions have had only their quick outcomes. So the shares are of the outcomes that came within a horizon,
    for the decisions that are at least that old, and the horizon is short enough to keep half of the decisions.
    """
    if not cohort.size or cohort.scope.as_of is None:
        return []
    as_of, window = naive(cohort.scope.as_of), cohort.target.window.total_seconds()
    sources = {name: source for name, source in cohort.target.sources.items() if not source.model_derived}
    cohort.database.execute(_DELAYS, {"as_of": as_of, "sources": list(sources)})
    middle = cohort.one("SELECT median(epoch(?::TIMESTAMP - decision_time)) AS age FROM cohort", [as_of])["age"]
    # After that a decision is forgotten, and its outcomes go to quarantine.
    kept = cohort.rules.keep and (cohort.target.window + cohort.target.grace + cohort.rules.keep).total_seconds()
    rows = []
    for found in cohort.rows(
        """SELECT source, max(happened) AS longest, bool_and(weight = 1) AS unweighted
           FROM delays GROUP BY source ORDER BY source"""
    ):
        weight = "1" if found["unweighted"] else "weight"  # Sums without weights are quicker.
        horizon = min(middle, max(found["longest"], 2 * window), kept or middle)
        ages = sorted(age for age in {window, *(one.total_seconds() for one in _AGES)} if age < horizon)
        shares = {
            f"{time} {age}": (YesOrNo(f"{time} <= {age}"), weight) for age in ages for time in ("happened", "recorded")
        }
        (group,) = cohort.ratios(
            shares | {"late": (f"happened > {window}", weight)},
            source="(FROM delays WHERE source = $source AND age >= $horizon AND happened <= $horizon)",
            parameters={"source": found["source"], "horizon": horizon},
            once="marked",
        )
        by_age = [
            {"age_seconds": age, "share": group[f"happened {age}"], "recorded": group[f"recorded {age}"]}
            for age in ages
        ]
        rows.append(
            {"source": found["source"], "windowed": sources[found["source"]].is_windowed, "horizon_seconds": horizon}
            | {"outcomes": group["rows"], "cases": group["cases"], "by_age": by_age}
            | {"after_window": group["late"] if horizon > window else NOTHING}
        )
    cohort.database.execute("DROP TABLE delays")
    return rows
