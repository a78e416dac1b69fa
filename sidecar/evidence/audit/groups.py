"""Each group's confusion matrix and rates, with what is missing from them."""

from msgspec import Struct
from msgspec.structs import asdict

from sidecar.evidence.audit.matrix import Bounds, Matrix, bounds_of
from sidecar.evidence.audit.population import COMPARED, Key, Population
from sidecar.evidence.statistics import Ratio

_SHARES = {
    "positive_rate": "positive",
    "fpr": "CASE WHEN truth = 0 THEN positive END",
    "fnr": "CASE WHEN truth = 1 THEN NOT positive END",
    "ppv": "CASE WHEN positive THEN truth = 1 END",
    "npv": "CASE WHEN NOT positive THEN truth = 0 END",
    "accuracy": "positive = (truth = 1)",
    "outcome_rate": "truth = 1",
    "censored_rate": "CASE WHEN mature THEN observation_state = 'censored' END",
    "unlabelled_rate": "CASE WHEN mature THEN truth IS NULL END",
}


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


def outcome_bounds(outcomes: Ratio, unlabelled: Ratio) -> Bounds | None:
    missing = unlabelled.numerator
    return bounds_of(outcomes.numerator, outcomes.denominator - outcomes.numerator, missing, missing)


def count_groups(population: Population) -> list[Group]:
    """Every group, the largest first."""
    cohort = population.cohort
    matrices = [Matrix() for _ in population.keys]
    cells = "SELECT g, positive, truth, mature, count(*) FROM population WHERE positive IS NOT NULL GROUP BY ALL"
    for g, *cell in cohort.database.execute(cells).fetchall():
        matrices[g].add(*cell)
    rows = cohort.ratios(_SHARES, {"score": "score"}, by={"g": "g"}, source="population")
    return [
        Group(
            group=key,
            decisions=row["rows"],
            cases=row["cases"],
            small=small,
            labelled=row["outcome_rate"].denominator,
            immature=row["rows"] - row["censored_rate"].denominator,
            no_choice=row["rows"] - row["positive_rate"].denominator,
            mean_score=row["score"].value,
            bounds=matrix.rate_bounds() | {"outcome_rate": outcome_bounds(row["outcome_rate"], row["unlabelled_rate"])},
            **asdict(matrix),
            **{name: row[name] for name in _SHARES},
        )
        for key, small, matrix, row in zip(population.keys, population.small, matrices, rows, strict=True)
    ]


def cautions(population: Population, groups: list[Group]) -> list[str]:
    """What a reader must know before trusting the figures."""
    if not groups:
        return ["The cohort is empty."]
    cohort, question = population.cohort, population.question
    found = cohort.one(
        """SELECT count(*) FILTER (list_contains($defers::VARCHAR[], choice) AND NOT positive) AS deferred,
           count(*) FILTER (truth IS NOT NULL AND observation_state = 'proxy') AS proxies,
           count(*) FILTER (truth IS NOT NULL AND observation_state = 'exposed') AS exposed,
           count(*) FILTER (positive) AS positives, count(positive) AS choices FROM population""",
        {"defers": list(cohort.path.defers)},
    )
    chances = cohort.one(
        """SELECT count(DISTINCT [r.sample_probability FOR r IN readings IF r.source = source][1]) AS distinct_chances
           FROM cohort"""
    )

    def total(*names: str) -> int:
        return sum(getattr(group, name) for group in groups for name in names)

    notes = []
    if found["choices"] and not found["positives"]:
        actions = ", ".join(population.settings.positive_actions)
        notes.append(f"No {question.stage} is one of positive_actions ({actions}): check their spelling.")
    if count := total("no_choice"):
        notes.append(f"{count:,} decisions have no {question.stage} to judge, and are in no rate that needs one.")
    if count := found["deferred"]:
        notes.append(f"{count:,} choices only handed the case to a person. They count as negative at this stage.")
    for side, cells in (("positive", ("tp", "fp")), ("negative", ("tn", "fn"))):
        if total(f"unlabelled_{side}") and not total(*cells):
            notes.append(
                f"No label has a value after a {side} choice, so the error rates describe what could be seen, not "
                "the system. Read their bounds, and log an independent sample of those cases."
            )
    if count := total("immature"):
        notes.append(f"{count:,} labels are immature. They count toward scores and positive rates only.")
    if count := found["proxies"]:
        notes.append(f"{count:,} of {total('labelled'):,} values are proxies, which may fit some groups less well.")
    if count := found["exposed"]:
        notes.append(
            f"{count:,} of {total('labelled'):,} values were observed after our own action, and may echo it. "
            "To leave them out, use --evidence independent."
        )
    if chances["distinct_chances"] > 1:
        notes.append("Labels were sampled with unequal probabilities, and these counts are not weighted for that.")
    if count := sum(population.small):
        notes.append(f"Groups of under {population.settings.min_group} cases are flagged as small: {count:,} here.")
    if len(groups) > COMPARED:
        notes.append(f"Of {len(groups):,} groups, the {COMPARED} largest are compared with the reference.")
    preferred, reference = population.settings.reference, population.keys[population.reference]
    if not question.reference and any(preferred.get(name, value) != value for name, value in reference.items()):
        notes.append("The reference in the settings is no group of this cohort, so the largest group stands in.")
    return notes
