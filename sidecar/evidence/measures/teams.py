"""Gives each group of rows a small number, its `team`. Sorting and joining by that is far quicker than by its keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from sidecar.evidence.cohort import Cohort

Key = tuple[Any, ...]


def number_teams(
    cohort: Cohort,
    rows: str,
    by: Sequence[str],
    facts: str = "count(*) AS size",
    having: str = "count(*) > 0",
    parameters: Mapping[str, Any] | None = None,
) -> dict[int, Key]:
    """Make the table `teams`, numbered in the order of the columns `by`, with the aggregates `facts`."""
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE teams AS
            SELECT (row_number() OVER (ORDER BY {", ".join(by) or "true"}))::INT AS team, *
            FROM (SELECT {", ".join([*by, facts])} FROM {rows} GROUP BY ALL HAVING {having})""",
        parameters,
    )
    return {row["team"]: tuple(row[name] for name in by) for row in cohort.rows("FROM teams")}


def with_teams(rows: str, by: Sequence[str]) -> str:
    same = " AND ".join(["true", *(f"own.{name} IS NOT DISTINCT FROM teams.{name}" for name in by)])
    return f"{rows} AS own JOIN teams ON {same}"
