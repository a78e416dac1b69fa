"""The gate's check of the routine labels that would be trained on, against independent readings of the same cases."""

from typing import Any, NamedTuple

from sidecar.evidence.cohort import Cohort, Within
from sidecar.evidence.gate.chance import FEW_CASES, beyond, widened
from sidecar.evidence.gate.training_set import TrainingSet, in_parts, part_name
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, some
from sidecar.evidence.text import interval
from sidecar.terminal import counted

_MOST_CLASSES = 20
_MOST_MISSED = 0.5
"""A rare value can be missed nearly always, and still move the overall rate by less than `max_bias`."""
_DIFFERENT = 0.5
"""Two amounts differ if they are this many standard deviations apart."""


class _Test(NamedTuple):
    says: str
    """What the figure is, in words."""
    term: Within | tuple[str, str]
    limit: float
    in_parts: bool = True
    """Whether it is also made under each action and in each subgroup."""


def routine_labels_biased(training: TrainingSet) -> Finding:
    cohort = training.cohort
    if not training.routine:
        return Finding("not_applicable", "No routine label would be trained on.")
    pairs = _pair(cohort)
    if not pairs["cases"]:
        unchecked = f"Nothing independent has checked the {counted(training.routine, 'routine label')}"
        claim = f"{unchecked}, which may only echo the model."
        return Finding("not_applicable", f"{unchecked}: have a sample reviewed (`sidecar sample`).", None, claim)
    tests, parameters = _tests(training)
    (overall,) = cohort.ratios(means=_terms(tests), source="pairs", parameters=parameters)
    local = [test for test in tests if test.in_parts]
    parts = cohort.ratios(
        means=_terms(local),
        by={"attribute": "attribute", "subgroup": "subgroup"},
        source=f"""(FROM {in_parts("pairs")}
            QUALIFY count(DISTINCT case_id) OVER (PARTITION BY attribute, subgroup) >= {FEW_CASES})""",
        parameters=parameters,
    )
    faults = _faults("overall", overall, tests, len(tests))
    for part in parts:
        faults += _faults(part_name(part), part, local, len(local) * len(parts))
    summary = "; ".join(f"{test.says} is {interval(overall[str(at)])}" for at, test in enumerate(tests[:2]))
    detail = f"{counted(pairs['labels'], 'label')} ({counted(pairs['cases'], 'case')}) also have an independent reading"
    figures = {"pairs": pairs["labels"], "cases": pairs["cases"], "differ": overall["0"], "delta": overall["1"]}
    if not faults:
        claim = f"The routine labels were checked independently on {counted(pairs['cases'], 'case')}: {summary}."
        if unchecked_parts := _unchecked(training, parts):
            claim += f" Too few were checked {some(unchecked_parts)}."
        return Finding("pass", f"{detail}: {summary}. No bias is shown beyond chance.", figures, claim)
    found = [
        f"{one['where']}, {one['what']} is {interval(one['figure'])}, against a limit of {one['limit']:.3g}"
        for one in faults
    ]
    advice = "Train on the independent labels (--evidence independent), and mend how the routine ones are made."
    figures["faults"] = faults[:MOST_FIGURES]
    return Finding("block", f"{detail}, and show the routine ones to be off: {some(found)}. {advice}", figures)


def _pair(cohort: Cohort) -> dict[str, Any]:
    """Make the table `pairs`. It leaves out routine readings that are never trained on, such as censored ones."""
    read = "as_text" if cohort.values == "text" else "as_number"
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE pairs AS
            SELECT case_id, action, attributes, independent_weight AS weight, {read}(routine.value) AS said,
                {read}(independent.value) AS truth
            FROM cohort WHERE has_value AND NOT blocked AND list_contains(?::VARCHAR[], routine.kind)
                AND said IS NOT NULL AND truth IS NOT NULL""",
        [list(cohort.target.train_on)],
    )
    return cohort.one("SELECT count(*) AS labels, count(DISTINCT case_id) AS cases FROM pairs")


def _tests(training: TrainingSet) -> tuple[list[_Test], dict[str, Any]]:
    """The share that differ, then the difference in the mean or in the share of each class, with their parameters."""
    cohort, limits = training.cohort, training.limits

    def share(says: str, sql: str, limit: float, in_parts: bool = True) -> _Test:
        return _Test(says, Within(sql, "weight", (0, 1)), limit, in_parts)

    if cohort.values == "number":
        spread = cohort.one(
            """SELECT sqrt(weighted_avg((truth - (SELECT weighted_avg(truth, weight) FROM pairs)) ** 2, weight)) AS sd
               FROM pairs"""
        )["sd"]
        return [
            share("the share that differ", "abs(said - truth) > $apart", limits.max_disagreement),
            _Test("routine minus independent", ("said - truth", "weight"), limits.max_bias * spread),
        ], {"apart": _DIFFERENT * spread}
    classes = [1.0, 0.0]
    if cohort.values == "text":
        seen = "SELECT unnest([said, truth]) AS name FROM pairs"
        commonest = f"SELECT name FROM ({seen}) GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MOST_CLASSES}"
        classes = [row["name"] for row in cohort.rows(commonest)]
    names = [name[:80] if isinstance(name, str) else f"{name:g}" for name in classes]
    tests = [share("the share that differ", "said <> truth", limits.max_disagreement)]
    for at, name in enumerate(names if cohort.values == "text" else names[:1]):
        delta = Within(f"(said = $classes[{at + 1}])::INT - (truth = $classes[{at + 1}])::INT", "weight", (-1, 1))
        tests.append(_Test(f"routine minus independent in the share of {name}", delta, limits.max_bias))
    for at, name in enumerate(names):
        missed = f"CASE WHEN truth = $classes[{at + 1}] THEN said <> truth END"
        most = max(_MOST_MISSED, limits.max_disagreement)
        tests.append(share(f"the share of the value {name} that they miss", missed, most, in_parts=False))
    return tests, {"classes": classes}


def _terms(tests: list[_Test]) -> dict[str, Within | tuple[str, str]]:
    return {str(at): test.term for at, test in enumerate(tests)}


def _faults(where: str, found: dict[str, Any], tests: list[_Test], comparisons: int) -> list[dict[str, Any]]:
    return [
        {"where": where, "what": test.says, "figure": figure, "limit": test.limit}
        for at, test in enumerate(tests)
        if beyond(widened(figure := found[str(at)], comparisons, figure.cases), test.limit)
    ]


def _unchecked(training: TrainingSet, checked: list[dict[str, Any]]) -> list[str]:
    """The actions and subgroups that have many routine labels, and too few reviews to be compared."""
    routine = in_parts("(FROM training WHERE kept AND reading.kind IN ('exposed', 'proxy'))")
    large = training.cohort.rows(
        f"SELECT attribute, subgroup FROM {routine} GROUP BY ALL HAVING count(*) >= ? ORDER BY count(*) DESC, 1, 2",
        [training.limits.min_group],
    )
    done = set(map(part_name, checked))
    return [name for name in map(part_name, large) if name not in done]
