"""Tests that a comparison of two models is of like with like. A choice that was random passes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sidecar.evidence.cohort import Cohort, Within
from sidecar.evidence.gate.chance import STRICT, beyond, widened
from sidecar.evidence.gate.contest import Contest, Unfair
from sidecar.evidence.gate.sequence import Metric
from sidecar.evidence.gate.training_set import in_subgroups
from sidecar.evidence.gate.verdict import some
from sidecar.evidence.statistics import difference
from sidecar.evidence.text import number

_PERIODS = 10
_MOST_SUBGROUPS = 20
_MOST_CLASSES = 5
_SAMPLE_MARGIN = 0.1
"""By how many standard deviations the reviewed labels may be unlike the rest."""


class _Trait(NamedTuple):
    says: str
    term: str
    weight: str = "1"


def check_balance(contest: Contest) -> None:
    """Raise `Unfair` if the decisions on which the two would be compared were chosen in a way that could decide it."""
    cohort = contest.cohort
    outcomes, classes = _outcomes(cohort, "independent")
    if contest.paired:
        traits = [*outcomes, *_errors(contest, "independent"), *_errors(contest, "routine")]
        for is_candidate, name in contest.names.items():
            rows = f"(SELECT *, shared AS side FROM contest WHERE is_candidate = {is_candidate})"
            if unlike := _unlike(cohort, rows, traits, classes):
                raise Unfair(
                    f"The decisions that both scored are unlike those that only {name} did: {unlike}. "
                    "Have both score every decision, or a random share of them."
                )
    else:
        subgroups, named = _subgroups(cohort)
        traits = [
            _Trait("the share with an independent label", "if(independent IS NULL, 0, independent_weight)"),
            _Trait("the share whose review came after the window", "aged_out"),
            *outcomes,
            *subgroups,
            *(_Trait(f"the share in tenth {n} of the period", f"period = {n}") for n in range(1, _PERIODS + 1)),
        ]
        rows = f"""(SELECT *, is_candidate AS side, 1 + least({_PERIODS - 1},
            floor({_PERIODS} * percent_rank() OVER (ORDER BY decision_time))) AS period FROM contest)"""
        if unlike := _unlike(cohort, rows, traits, classes | named):
            raise Unfair(
                f"The decisions of {contest.names[True]} are unlike those of {contest.names[False]}: {unlike}. Run the "
                "candidate as a shadow, or choose a period with one random split in which both were observed alike."
            )
    _check_sample(contest)


def _check_sample(contest: Contest) -> None:
    """Reviews that were picked by hand, or drawn unevenly with no probability, can favour either model."""
    outcomes, classes = _outcomes(contest.cohort, "routine")
    traits = [*outcomes, *_errors(contest, "routine")]
    if not contest.by_choice:
        traits.append(_Trait("the baseline's mean score", "score"))
    reviewable = """contest WHERE NOT is_candidate AND action IN (
        SELECT action FROM contest WHERE independent IS NOT NULL)"""
    rows = f"""(
        SELECT *, true AS side, independent_weight AS w FROM {reviewable} AND independent IS NOT NULL
        UNION ALL SELECT *, false, 1 FROM {reviewable})"""
    if unlike := _unlike(contest.cohort, rows, [one._replace(weight="w") for one in traits], classes, _SAMPLE_MARGIN):
        raise Unfair(
            f"The independent labels are unlike the decisions that they should stand for: {unlike}. "
            "Draw them at random, with a sample_probability (`sidecar sample`)."
        )


def _outcomes(cohort: Cohort, reading: str) -> tuple[list[_Trait], dict[str, Any]]:
    if cohort.values != "text":
        return [_Trait(f"the mean {reading} value", reading, f"{reading}_weight")], {}
    commonest = cohort.rows(
        f"""SELECT {reading} AS name FROM contest WHERE name IS NOT NULL
            GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MOST_CLASSES}"""
    )
    names = {f"class{at}": row["name"] for at, row in enumerate(commonest)}
    traits = [
        _Trait(f"the share of {name[:80]}", f"{reading} = ${key}", f"{reading}_weight") for key, name in names.items()
    ]
    return traits, names


def _errors(contest: Contest, reading: str) -> list[_Trait]:
    error = f"abs(score - {reading})"
    if contest.metric == Metric.AUC:
        error = f"score * (1 - 2 * {reading})"
    elif contest.by_choice:
        error = f"{'recommended' if contest.cohort.values == 'text' else 'positive::INT'} <> {reading}"
    return [_Trait(f"the mean error on {reading} labels", error, f"{reading}_weight")]


def _subgroups(cohort: Cohort) -> tuple[list[_Trait], dict[str, Any]]:
    largest = cohort.rows(
        f"""SELECT attribute, subgroup FROM {in_subgroups("contest")}
            GROUP BY ALL ORDER BY count(*) DESC, 1, 2 LIMIT {_MOST_SUBGROUPS}"""
    )
    traits, names = [], dict[str, Any]()
    for at, row in enumerate(largest):
        term = f"attributes[$attribute{at}] IS NOT DISTINCT FROM $subgroup{at}"
        traits.append(_Trait(f"the share with {row['attribute']} = {row['subgroup']}", term))
        names |= {f"attribute{at}": row["attribute"], f"subgroup{at}": row["subgroup"]}
    return traits, names


def _unlike(cohort: Cohort, rows: str, traits: list[_Trait], parameters: Mapping[str, Any], margin: float = 0) -> str:
    """Say how the rows with `side` differ from the others, beyond chance and `margin` standard deviations."""
    (whole,) = cohort.sums({one.says: one[1:] for one in traits}, source=rows, parameters=parameters)
    varied = [one for one in traits if whole[one.says].least < whole[one.says].most]
    terms = {one.says: Within(one.term, one.weight, (whole[one.says].least, whole[one.says].most)) for one in traits}
    sides = cohort.ratios(means=terms, by={"side": "side"}, source=rows, parameters=parameters)
    found = []
    for trait in varied if len(sides) == 2 else ():
        others, these, sums = sides[0][trait.says], sides[1][trait.says], whole[trait.says]
        spread = max(0.0, sums.vv / sums.m - (sums.y / sums.m) * (sums.y / sums.m)) ** 0.5
        gap = widened(difference(these, others), len(varied), min(these.cases, others.cases), STRICT)
        if beyond(gap, margin and margin * spread):
            found.append(f"{trait.says} is {number(these.value)} against {number(others.value)}")
    return some(found)
