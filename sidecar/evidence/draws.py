"""Weights the reviews of the draws that `sidecar sample` made, allowing for those that never came back.

A review stands for its stratum's population divided by the reviews that did come back from it. That is right if,
within a stratum, whether a review comes back has nothing to do with its answer.

Where several draws cover a decision's time, they share its weight in proportion to how densely each was reviewed.
Otherwise a week that was sampled twice would count twice.
"""

from duckdb import DuckDBPyConnection as Database
from msgspec import Struct

_STRATA = """
    CREATE TABLE drawn_strata AS
    SELECT event_id, source, unnest(json_transform(definition, '{"draw": "VARCHAR", "population": "BIGINT",
        "size": "BIGINT", "draw_population": "BIGINT", "draw_size": "BIGINT",
        "first_decision": "TIMESTAMP", "last_decision": "TIMESTAMP"}'))
    FROM journal WHERE type = 'draw' AND path = ? AND target = ?"""
_WEIGH = """
    CREATE TABLE reviews AS
    SELECT DISTINCT line, decision_time, event_id FROM (
        SELECT line, decision_time, unnest([o.event_id FOR o IN outcomes IF o.counted]) AS event_id FROM labels
        WHERE independent.sample_probability IS NOT NULL
    ) SEMI JOIN drawn_strata USING (event_id);

    CREATE TABLE returns AS
    SELECT *, coalesce(count, 0) AS returned
    FROM drawn_strata LEFT JOIN (SELECT event_id, count(*) AS count FROM reviews GROUP BY event_id) USING (event_id);

    CREATE TABLE draws AS
    SELECT draw, any_value(source) AS source, max(draw_population) AS population, max(draw_size) AS size,
        sum(returned)::BIGINT AS returned, sum(returned) / max(draw_population) AS density,
        (max(draw_population) - sum(if(returned > 0, population, 0)))::BIGINT AS unreviewed_population,
        min(first_decision) AS first_decision, max(last_decision) AS last_decision
    FROM returns GROUP BY draw;

    UPDATE labels SET independent_weight = shared.weight,
        weight = if([r FOR r IN readings IF r.source = labels.source][1].sample_probability IS NULL, 1, shared.weight)
    FROM (
        SELECT line, sum(returns.population / returns.returned * density / (
            SELECT sum(density) FROM draws AS other
            WHERE other.draw = returns.draw OR decision_time BETWEEN other.first_decision AND other.last_decision
        )) AS weight
        FROM reviews JOIN returns USING (event_id) JOIN draws USING (draw) GROUP BY line
    ) AS shared WHERE shared.line = labels.line"""
_COVERED = "decision_time BETWEEN first_decision AND last_decision"


class DrawReturns(Struct, frozen=True):
    draw: str
    source: str
    population: int
    size: int
    returned: int
    unreviewed_population: int
    """The decisions in strata from which no review came back. No weight can stand in for them."""


class Sampling(Struct, frozen=True):
    """The draws that cover some of a cohort."""

    draws: list[DrawReturns] = []
    unrepresented: float = 0.0
    """The share of the cohort that its reviews say nothing about. It is 0 if none of them came from a draw."""

    def notes(self) -> list[str]:
        notes = []
        if missing := sum(one.size - one.returned for one in self.draws):
            notes.append(
                f"{missing:,} of {sum(one.size for one in self.draws):,} drawn reviews have not come back. "
                "The others in their strata stand in for them, which is wrong if the hard cases were skipped."
            )
        if self.unrepresented:
            notes.append(
                f"The drawn reviews say nothing about {self.unrepresented:.1%} of the decisions, which are outside "
                "every draw's period or in a stratum with no review."
            )
        return notes


def weigh_reviews(database: Database, path: str, target: str) -> Sampling:
    """Set `weight` and `independent_weight` in the table `labels`. It needs `journal` and the view `cohort`."""
    database.execute(_STRATA, [path, target])
    if not database.execute("FROM drawn_strata LIMIT 1").fetchall():
        return Sampling()
    database.execute(_WEIGH)
    draws = database.execute(
        f"""SELECT {", ".join(DrawReturns.__struct_fields__)} FROM draws
            WHERE EXISTS (FROM cohort WHERE {_COVERED}) ORDER BY first_decision, draw"""
    ).fetchall()
    ((unrepresented,),) = database.execute(
        f"""SELECT avg(coalesce((SELECT min(unreviewed_population / population) FROM draws WHERE {_COVERED}), 1))
            FROM cohort HAVING bool_or(line IN (SELECT line FROM reviews))
            UNION ALL SELECT 0 ORDER BY 1 DESC LIMIT 1"""
    ).fetchall()
    return Sampling([DrawReturns(*row) for row in draws], unrepresented)
