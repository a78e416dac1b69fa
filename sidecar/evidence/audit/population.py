"""The question that an audit asks, and the table `population` that the figures for one path are drawn from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.evidence.audit.evidence import ROUTINE, TRUTH, Asked, choose
from sidecar.evidence.audit.matrix import Cells, Mass
from sidecar.evidence.cohort import Cohort, Term
from sidecar.evidence.errors import NotApplicable
from sidecar.settings.flows import Stage

Key = dict[str, str | None]
"""A group's value of each attribute. None where the attribute was not logged."""

MAX_ATTRIBUTES = 4
COMPARED = 30
"""Only this many of the largest groups are compared with the reference. All are counted."""

CHOICE = {"recommendation": "recommended", "decision": "selected", "action": "action"}


class Question(Struct, frozen=True):
    by: tuple[str, ...]
    stage: Stage = "action"
    given: str | None = None
    evidence: Asked = "best"
    reference: tuple[str, ...] = ()
    """A value for each attribute of `by`."""


def name_of(key: Key) -> str:
    return ", ".join(f"(no {attribute})" if value is None else value or '""' for attribute, value in key.items())


def check_question(question: Question, listed: Sequence[str], where: str) -> None:
    if not listed:
        raise NotApplicable(f"an audit needs groups: list the attributes to keep in {where}, and log them")
    if not question.by:
        raise NotApplicable(f"choose attributes with --by: {where} has {', '.join(listed)}")
    for attribute in filter(None, (*question.by, question.given)):
        if attribute not in listed:
            raise NotApplicable(f"the attribute {attribute} is not kept: {where} has {', '.join(listed)}")
    if len(question.by) > MAX_ATTRIBUTES:
        raise SidecarError(f"--by takes {MAX_ATTRIBUTES} attributes at most")
    if question.given in question.by:
        raise SidecarError(f"--given {question.given} is also in --by, which leaves nothing to compare")
    if question.reference and len(question.reference) != len(question.by):
        raise SidecarError(f"give --reference once for each attribute of --by, in order: {', '.join(question.by)}")


def check_judgeable(cohort: Cohort) -> None:
    if not cohort.path.audit.positive_actions:
        raise NotApplicable(f"set paths.{cohort.scope.path}.audit.positive_actions to the actions that predict value 1")


def check_binary(cohort: Cohort) -> None:
    odd = "SELECT coalesce(value_text, value::VARCHAR) AS v FROM cohort WHERE has_value AND value IS NULL"
    for row in cohort.rows(f"{odd} OR value NOT IN (0, 1) ORDER BY v LIMIT 1"):
        found = f"{cohort.scope.target} has the value {row['v'][:80]!r}"
        raise NotApplicable(f"an audit needs a target whose values are the numbers 0 and 1, and {found}")


def pick_reference(keys: Sequence[Key], typed: Mapping[str, str], preferred: Mapping[str, str]) -> int:
    """The index of the reference group in `keys`, which are largest first.

    `typed` comes from `--reference`, and must match a group. `preferred` comes from the settings, and need not.
    """

    def matching(wanted: Mapping[str, str]) -> list[int]:
        return [
            at
            for at, key in enumerate(keys)
            if all(value is not None and wanted.get(attribute, value) == value for attribute, value in key.items())
        ]

    if typed and keys and not matching(typed):
        largest = "; ".join(map(name_of, keys[:5]))
        raise NotApplicable(f"--reference {', '.join(typed.values())} is no group here. The largest: {largest[:300]}")
    return (matching(typed or preferred) or matching({}) or [0])[0]


class Population:
    """The decisions that an audit of one path is about, as the table `population`.

    It adds these columns to the cohort: `g` (the group's index in `keys`), `choice` (what the audited stage chose),
    `positive` (whether that predicts 1), `stratum` (the value of `--given`), `truth` and its `weight`, and `routine`
    and its `routine_weight`.
    """

    def __init__(self, cohort: Cohort, question: Question) -> None:
        check_question(question, cohort.path.attributes, f"paths.{cohort.scope.path}.attributes")
        check_judgeable(cohort)
        self.cohort, self.question, self.settings = cohort, question, cohort.path.audit
        independent = f"SELECT count(DISTINCT case_id) AS n FROM cohort WHERE {TRUTH['independent'].value} IS NOT NULL"
        self.independent_cases: int = cohort.one(independent)["n"]
        self.evidence = choose(question.evidence, self.independent_cases, self.settings.min_group)
        choice, truth = CHOICE[question.stage], TRUTH[self.evidence]
        cohort.database.execute(
            f"""CREATE OR REPLACE TABLE population AS
                SELECT dense_rank() OVER (ORDER BY size DESC, key) - 1 AS g, * FROM (
                    SELECT *, count(*) OVER (PARTITION BY key) AS size FROM (
                        SELECT [attributes[name] FOR name IN $by::VARCHAR[]] AS key,
                            attributes[$given::VARCHAR] AS stratum, {choice} AS choice,
                            list_contains($positive::VARCHAR[], {choice}) AS positive,
                            {truth.value} AS truth, {truth.weight} AS weight, {ROUTINE.value} AS routine,
                            {ROUTINE.weight} AS routine_weight, line, decision_id, case_id, observation_state,
                            mature, score, band, threshold, model, model_version
                        FROM cohort))""",
            {"by": list(question.by), "given": question.given, "positive": list(self.settings.positive_actions)},
        )
        found = cohort.rows("SELECT key, count(DISTINCT case_id) AS cases FROM population GROUP BY g, key ORDER BY g")
        self.keys: list[Key] = [dict(zip(question.by, row["key"], strict=True)) for row in found]
        self.small: list[bool] = [row["cases"] < self.settings.min_group for row in found]
        typed = dict(zip(question.by, question.reference, strict=False))
        self.reference = pick_reference(self.keys, typed, self.settings.reference)
        self.others = [g for g in range(min(len(self.keys), COMPARED)) if g != self.reference]
        self.compared = f"(g < {COMPARED} OR g = {self.reference})"
        """An SQL condition that selects the reference and the groups that are compared with it."""

    def ratios(
        self,
        shares: Mapping[str, Term],
        means: Mapping[str, str] | None = None,
        *,
        within: str = "0",
        where: str = "true",
    ) -> dict[tuple[int, Any], dict[str, Any]]:
        """`Cohort.ratios` for the compared groups, by group and the value of `within`."""
        source = f"(SELECT * FROM population WHERE {self.compared} AND {where})"
        rows = self.cohort.ratios(shares, means, by={"g": "g", "within": within}, source=source)
        return {(row["g"], row["within"]): row for row in rows}

    def cells(self, within: str = "0") -> defaultdict[tuple[int, Any], Cells]:
        """The mature labels of every group, by group and the value of `within`."""
        found = defaultdict[tuple[int, Any], Cells](Cells)
        for g, key, positive, truth, *mass in self.cohort.database.execute(
            f"""SELECT g, {within}, positive, truth, count(*), fsum(coalesce(weight, 1)), fsum(coalesce(weight, 1) ** 2)
                FROM population WHERE mature GROUP BY ALL ORDER BY ALL"""
        ).fetchall():
            found[g, key].add(positive, truth, Mass(*mass))
        return found
