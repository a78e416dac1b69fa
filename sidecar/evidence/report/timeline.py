"""Labels by observation state, over the time of their decisions."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sidecar.evidence.audit.tables import Table
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.report.plotting import Chart, finish, legend, panels
from sidecar.rules.codes import ObservationState

_MOST_PERIODS = 26
_MONDAY = datetime(1970, 1, 5)
_PERIODS = {
    "second": timedelta(seconds=1),
    "10 seconds": timedelta(seconds=10),
    "minute": timedelta(minutes=1),
    "10 minutes": timedelta(minutes=10),
    "hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "2 days": timedelta(days=2),
    "week": timedelta(weeks=1),
    "4 weeks": timedelta(weeks=4),
    "13 weeks": timedelta(weeks=13),
    **{f"{years} years": timedelta(days=365.25 * years) for years in (2, 20, 500)},
}
_LOOKS: dict[
    str, tuple[str, str]
] = {  # The more a state can be trusted, the darker. Those without a value are hatched or blank.
    ObservationState.ADJUDICATED: ("#000000", ""),
    ObservationState.INDEPENDENT: ("#1f4e79", ""),
    ObservationState.EXPOSED: ("#6fa3cf", ""),
    ObservationState.PROXY: ("#d3e3f1", ""),
    ObservationState.CENSORED: ("#f6d7b0", "////"),
    ObservationState.UNOBSERVED: ("#eeeeee", "...."),
    ObservationState.UNKNOWN: ("#e58b7f", "xxxx"),
    ObservationState.IMMATURE: ("#ffffff", ""),
}


@dataclass(frozen=True)
class Timeline:
    period: str
    starts: list[str]
    counts: dict[str, list[int]]
    cases: list[int]

    def table(self) -> Table:
        rows = zip(self.starts, *self.counts.values(), self.cases, strict=True)
        return Table([f"{self.period} from (UTC)", *self.counts, "cases"], list(rows), "Labels over time")

    def chart(self) -> Chart:
        figure, (axes,) = panels(1, 2.3, left=0.75, right=0.5, bottom=0.85 if len(self.counts) > 4 else 0.65)
        edges, base = np.arange(len(self.starts) + 1), np.zeros(len(self.starts))
        handles = []
        for state, counts in self.counts.items():
            colour, hatch = _LOOKS[state]
            look: dict[str, Any] = {"facecolor": colour, "hatch": hatch, "edgecolor": "#444444", "linewidth": 0.6}
            axes.stairs(base + counts, edges, baseline=base, fill=True, **look)
            handles.append(Patch(**look))
            base = base + counts
        every = -(-len(self.starts) // 5)
        axes.set_xticks(edges[:-1:every], self.starts[::every])
        axes.set(xlim=(0, len(self.starts)), ylim=(0, base.max() * 1.03), title=f"Labels per {self.period}")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        legend(figure, handles, list(self.counts))
        return finish(figure, "Labels by the time of their decision. Those in hatched or blank areas have no value.")


def timeline(cohort: Cohort) -> Timeline:
    """Count the labels in each state and period. The cohort must not be empty."""
    span = cohort.one("SELECT min(decision_time) AS first, max(decision_time) AS last FROM cohort")
    name, length = next(
        (name, length) for name, length in _PERIODS.items() if (span["last"] - span["first"]) / length < _MOST_PERIODS
    )
    origin = span["first"] - min((span["first"] - _MONDAY) % length, span["first"] - datetime.min)
    size = (span["last"] - origin) // length + 1
    counts, cases = dict[str, list[int]](), [0] * size
    for row in cohort.rows(
        """SELECT (epoch_us(decision_time) - epoch_us($origin::TIMESTAMP)) // $length AS period,
               observation_state AS state, count(*) AS labels, count(DISTINCT case_id) AS cases
           FROM cohort GROUP BY GROUPING SETS ((period, state), (period))""",
        {"origin": origin, "length": length // timedelta(microseconds=1)},
    ):
        if row["state"] is None:
            cases[row["period"]] = row["cases"]
        else:
            counts.setdefault(row["state"], [0] * size)[row["period"]] = row["labels"]
    width = 10 if length >= timedelta(days=1) else 16 if length >= timedelta(minutes=1) else 19
    starts = [(origin + at * length).isoformat(" ")[:width] for at in range(size)]
    return Timeline(name, starts, {state: counts[state] for state in _LOOKS if state in counts}, cases)
