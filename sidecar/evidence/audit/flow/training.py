"""Compares the groups in a training set with the groups in the traffic that the model meets."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from sidecar.evidence.audit.flow.journeys import Journey
from sidecar.evidence.audit.population import Key
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio, difference, ratio


class MakeUp(Struct):
    group: Key
    training: Ratio
    """Its share of the cases in the training set."""
    live: Ratio
    gap: Estimate
    mean_label: Ratio
    """The mean value of the group's labels, which is what the training set teaches about it."""


class TrainingSet(Struct):
    site: str
    live_at: str | None
    """The stage whose traffic it is compared with. None for all the flow's cases."""
    needs: list[str]
    groups: list[MakeUp]


def make_up(cohort: Cohort, by: Sequence[str], keys: list[Key], live: Sequence[Journey]) -> list[MakeUp]:
    """The eligible labels of `cohort`, which has no period, against the `live` cases."""
    found = []
    for attributes in dict.fromkeys(tuple(key) for key in keys):
        rows = cohort.ratios(
            means={"label": "value"},
            by={"key": "[attributes[name] FOR name IN $by::VARCHAR[]]"},
            source="(SELECT * FROM cohort WHERE eligible)",
            parameters={"by": list(attributes)},
        )
        trained, met = {tuple(row["key"]): row for row in rows}, Counter[tuple[str | None, ...]]()
        for journey in live:
            met[tuple(journey.values[by.index(name)] for name in attributes)] += journey.count
        size, traffic = sum(row["cases"] for row in rows), met.total()
        for key in (key for key in keys if tuple(key) == attributes):
            row = trained.get(values := tuple(key.values()), {"cases": 0, "label": NOTHING})
            shares = ratio(row["cases"], size), ratio(met[values], traffic)
            found.append(MakeUp(key, *shares, difference(*shares), row["label"]))
    return found
