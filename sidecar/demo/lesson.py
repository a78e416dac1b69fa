"""What the final status alone would teach, beside what the tagged labels show. Every figure is from the ledger."""

from collections import Counter
from collections.abc import Callable, Iterable
from statistics import fmean

from sidecar.demo.desk import GENERAL
from sidecar.demo.history import END, START, History, reading
from sidecar.rules.ledger import Label

_MEANINGS = {
    "independent": "judged in a blind sample",
    "adjudicated": "settled by a review board",
    "exposed": "final status, set by staff who saw the model's score",
    "proxy": "never closed: known only by whether it was reopened",
    "censored": "left in the general queue, where the need cannot show",
    "unknown": "quarantined: for a spell, the router dropped its policy version",
    "immature": "too recent: the 7-day window is still open",
}
_GROUPS: dict[str, Callable[[Label], bool]] = {
    "left in the general queue": lambda label: label.action == GENERAL,
    "standard plan": lambda label: label.attributes["plan"] == "standard",
    "enterprise plan": lambda label: label.attributes["plan"] == "enterprise",
}


def states(history: History) -> list[str]:
    counts: Counter[str] = Counter(label.observation_state for label in history.labels)
    return [
        f"A simulated support desk: {len(history.tickets):,} tickets in {(END - START).days} days. "
        "Which of them needed a specialist?",
        "",
        *(f"  {state:<12}{counts[state]:>6,}  {meaning}" for state, meaning in _MEANINGS.items()),
    ]


def shares(history: History) -> dict[str, tuple[float, float, float]]:
    """For each group's mature labels, the share in need: by final status, by independent labels, and in truth."""
    mature = [label for label in history.labels if label.observation_state not in ("immature", "unknown")]
    table = {}
    for name, belongs in _GROUPS.items():
        labels = list(filter(belongs, mature))
        table[name] = (
            _mean(reading(label, "helpdesk") for label in labels),
            _mean(label.value for label in labels if label.observation_state in ("independent", "adjudicated")),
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
