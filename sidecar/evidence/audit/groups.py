"""Each group's confusion matrix and rates, with what is missing from them."""

from msgspec import Struct
from msgspec.structs import asdict

from sidecar.evidence.audit.matrix import Bounds, Matrix
from sidecar.evidence.audit.population import Key, Population
from sidecar.evidence.cohort import Term
from sidecar.evidence.statistics import Ratio

_OF_EVERY_LABEL = {
    "positive_rate": "positive",
    "censored_rate": "CASE WHEN mature THEN observation_state = 'censored' END",
    "unlabelled_rate": "CASE WHEN mature THEN truth IS NULL END",
}
_AGAINST_A_TRUTH = {
    "fpr": "CASE WHEN {0} = 0 THEN positive END",
    "fnr": "CASE WHEN {0} = 1 THEN NOT positive END",
    "ppv": "CASE WHEN positive THEN {0} = 1 END",
    "npv": "CASE WHEN NOT positive THEN {0} = 0 END",
    "accuracy": "positive = ({0} = 1)",
    "outcome_rate": "{0} = 1",
}


class RoutineRates(Struct, kw_only=True):
    """A group's rates if the routine readings are taken as the truth."""

    fpr: Ratio
    fnr: Ratio
    ppv: Ratio
    npv: Ratio
    accuracy: Ratio
    outcome_rate: Ratio


class Group(Struct, kw_only=True):
    group: Key
    decisions: int
    cases: int
    small: bool
    labelled: int
    immature: int
    no_choice: int
    """Decisions on which the audited stage logged no choice. They are in no cell."""
    tp: int
    fp: int
    tn: int
    fn: int
    unlabelled_positive: int
    unlabelled_negative: int
    mean_score: float | None
    positive_rate: Ratio
    fpr: Ratio
    fnr: Ratio
    ppv: Ratio
    npv: Ratio
    accuracy: Ratio
    outcome_rate: Ratio
    censored_rate: Ratio
    unlabelled_rate: Ratio
    """Mature labels with no value, censored or not."""
    bounds: dict[str, Bounds | None]
    weighted: Matrix | None
    """The decisions that the cells stand for, if some labels were drawn. The rates are those of this matrix."""
    routine: RoutineRates | None
    """Only beside independent evidence."""


def _shares(truth: str, weight: str) -> dict[str, Term]:
    return {name: (share.format(truth), weight) for name, share in _AGAINST_A_TRUTH.items()}


def count_groups(population: Population) -> list[Group]:
    """Every group, the largest first."""
    cohort, cells = population.cohort, population.cells()
    shares = _shares("truth", "weight") | _OF_EVERY_LABEL
    rows = cohort.ratios(shares, {"score": "score"}, by={"g": "g"}, source="population")
    routine = _routine(population) if population.evidence == "independent" else {}
    return [
        Group(
            group=population.keys[g],
            decisions=row["rows"],
            cases=row["cases"],
            small=population.small[g],
            labelled=cells[g, 0].labelled().count,
            immature=row["rows"] - row["censored_rate"].denominator,
            no_choice=row["rows"] - row["positive_rate"].denominator,
            mean_score=row["score"].value,
            bounds=cells[g, 0].weighted().rate_bounds() | {"outcome_rate": cells[g, 0].outcome_bounds()},
            weighted=cells[g, 0].weighted() if cells[g, 0].is_weighted() else None,
            routine=routine.get(g),
            **asdict(cells[g, 0].counted()),
            **{name: row[name] for name in shares},
        )
        for g, row in enumerate(rows)
    ]


def _routine(population: Population) -> dict[int, RoutineRates]:
    source = "(FROM population WHERE routine IS NOT NULL)"
    rows = population.cohort.ratios(_shares("routine", "routine_weight"), by={"g": "g"}, source=source)
    return {row["g"]: RoutineRates(**{name: row[name] for name in _AGAINST_A_TRUTH}) for row in rows}
