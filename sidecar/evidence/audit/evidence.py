"""Which readings an audit takes as the truth, and how many decisions each of them stands for."""

from typing import Literal, NamedTuple

Evidence = Literal["all", "independent"]
Asked = Literal["best", "all", "independent"]


class Truth(NamedTuple):
    """SQL over a table of labels."""

    value: str
    weight: str


def _binary(reading: str) -> str:
    return f"CASE WHEN as_number({reading}.value) IN (0, 1) THEN as_number({reading}.value) END"


TRUTH: dict[Evidence, Truth] = {
    "all": Truth("value", "if(by_draw, weight, 1)"),
    "independent": Truth(f"CASE WHEN has_value THEN {_binary('independent')} END", "independent_weight"),
}
ROUTINE = Truth(
    f"CASE WHEN mature AND observation_state <> 'unknown' THEN {_binary('routine')} END",
    "1 / coalesce(routine.sample_probability, 1)",
)
"""The routine readings at face value, censored or not: what a team would see without independent evidence."""


def choose(asked: Asked, independent_cases: int, least: int) -> Evidence:
    if asked != "best":
        return asked
    return "independent" if independent_cases >= least else "all"


def describe(evidence: Evidence, weighted: bool) -> str:
    words = "Independent readings count" if evidence == "independent" else "Every label's value counts"
    return f"{words} as the truth" + (", each weighted by its chance of being drawn." if weighted else ".")
