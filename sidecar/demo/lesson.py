"""What the final status alone would teach, beside what the tagged labels show. Every figure is from the ledger."""

from collections import Counter
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from sidecar.demo.desk import GENERAL
from sidecar.demo.history import END, START, History, reading
from sidecar.rules.codes import ObservationState
from sidecar.rules.ledger import Label

_MEANINGS: dict[str, str] = {
    ObservationState.INDEPENDENT: "judged in a blind sample",
    ObservationState.ADJUDICATED: "settled by a review board",
    ObservationState.EXPOSED: "final status, set by staff who saw the model's score",
    ObservationState.PROXY: "never closed: known only by whether it was reopened",
    ObservationState.CENSORED: "left in the general queue, where the need cannot show",
    ObservationState.UNKNOWN: "quarantined: for a spell, the router dropped its policy version",
    ObservationState.IMMATURE: "too recent: the 7-day window is still open",
}
_GROUPS: dict[str, Callable[[Label], bool]] = {
    "left in the general queue": lambda label: label.action == GENERAL,
    "standard plan": lambda label: label.attributes["plan"] == "standard",
    "enterprise plan": lambda label: label.attributes["plan"] == "enterprise",
}


class Shares(NamedTuple):
    """The share of tickets that needed a specialist, by three kinds of evidence."""

    by_final_status: float
    by_independent_labels: float
    in_truth: float


def states(history: History) -> list[str]:
    counts: Counter[str] = Counter(label.observation_state for label in history.labels)
    return [
        f"A simulated support desk: {len(history.tickets):,} tickets in {(END - START).days} days. "
        "Which of them needed a specialist?",
        "",
        *(f"  {state:<12}{counts[state]:>6,}  {meaning}" for state, meaning in _MEANINGS.items()),
    ]


def shares(history: History) -> dict[str, Shares]:
    """For each group's mature labels, the share in need: by final status, by independent labels, and in truth."""
    mature = [
        label
        for label in history.labels
        if label.observation_state not in (ObservationState.IMMATURE, ObservationState.UNKNOWN)
    ]
    table = {}
    for name, belongs in _GROUPS.items():
        labels = list(filter(belongs, mature))
        table[name] = Shares(
            _mean(reading(label, "helpdesk") for label in labels),
            _mean(
                label.value
                for label in labels
                if label.observation_state in (ObservationState.INDEPENDENT, ObservationState.ADJUDICATED)
            ),
            _mean(history.tickets[label.decision_id].needs_specialist for label in labels),
        )
    return table


def comparison(history: History) -> list[str]:
    row = "{:<30}{:>14}{:>21}{:>12}".format
    return [
        row("Share that needed one, by", "final status", "independent labels", "the truth"),
        *(row(f"  {name}", *(f"{share:.0%}" for share in three)) for name, three in shares(history).items()),
    ]


def _mean(values: Iterable[float | str | None]) -> float:
    return fmean(float(value) for value in values if value is not None)
