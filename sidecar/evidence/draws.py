"""Weights the reviews of the draws that `sidecar sample` made, allowing for those that never came back.

A review stands for its stratum's population divided by the reviews that did come back from it. That is right if,
within a stratum, whether a review comes back has nothing to do with its answer.

Where several draws cover a decision's time, they share its weight in proportion to how densely each was reviewed.
Otherwise a week that was sampled twice would count twice.
"""

from collections.abc import Callable

from duckdb import DuckDBPyConnection as Database
from msgspec import Struct

from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import any_among

_OF_A_REVIEW = ("decision_time", "outcomes.event_id", "outcomes.counted", "independent.sample_probability")
_STRATA = """
    CREATE TABLE drawn_strata AS
    SELECT event_id, source, unnest(json_transform(definition, '{"draw": "VARCHAR", "population": "BIGINT",
        "size": "BIGINT", "draw_population": "BIGINT", "draw_size": "BIGINT",
        "first_decision": "TIMESTAMP", "last_decision": "TIMESTAMP"}'))
    FROM journal WHERE type = 'draw' AND path = ? AND target = ?"""
_REVIEWS = """
    CREATE OR REPLACE TABLE reviews AS
    FROM (
        SELECT line, decision_time, unnest(list_distinct([o.event_id FOR o IN outcomes IF o.counted])) AS event_id
        FROM {} WHERE independent.sample_probability IS NOT NULL
    ) SEMI JOIN drawn_strata USING (event_id)"""
_LEAVE_OTHER_DRAWS = """
    DELETE FROM drawn_strata WHERE draw NOT IN (
        SELECT draw FROM drawn_strata GROUP BY draw
        HAVING min(first_decision) <= (SELECT max(decision_time) FROM labels)
            AND max(last_decision) >= (SELECT min(decision_time) FROM labels)
            OR bool_or(event_id IN (SELECT event_id FROM reviews)))"""
# In `spans`, time is cut wherever a draw begins or ends, so that the same draws cover all of each span.
_WEIGH = """
    CREATE TABLE returns AS
    SELECT *, coalesce(count, 0) AS returned
    FROM drawn_strata LEFT JOIN (SELECT event_id, count(*) AS count FROM reviews GROUP BY event_id) USING (event_id);

    CREATE TABLE draws AS
    SELECT draw, any_value(source) AS source, max(draw_population) AS population, max(draw_size) AS size,
        sum(returned)::BIGINT AS returned, sum(returned) / max(draw_population) AS density,
        (max(draw_population) - sum(if(returned > 0, population, 0)))::BIGINT AS unreviewed_population,
        min(first_decision) AS first_decision, max(last_decision) AS last_decision
    FROM returns GROUP BY draw;

    CREATE TABLE spans AS
    SELECT since, coalesce(sum(density), 0) AS all_density,
        coalesce(min(unreviewed_population / population), 1) AS unreviewed
    FROM (
        SELECT first_decision AS since FROM draws UNION SELECT last_decision + INTERVAL 1 MICROSECOND FROM draws
        UNION SELECT '-infinity'::TIMESTAMP
    ) LEFT JOIN draws ON since BETWEEN first_decision AND last_decision GROUP BY since;

    UPDATE labels SET independent_weight = shared.weight,
        weight = if([r FOR r IN readings IF r.source = labels.source][1].sample_probability IS NULL, 1, shared.weight)
    FROM (
        SELECT line, sum(returns.population / returns.returned * density / (all_density
            + if(decision_time BETWEEN draws.first_decision AND draws.last_decision, 0, density))) AS weight
        FROM (FROM reviews ASOF JOIN spans ON decision_time >= since)
        JOIN returns USING (event_id) JOIN draws USING (draw) GROUP BY line
    ) AS shared WHERE shared.line = labels.line"""
WITH_SPANS = "cohort ASOF JOIN spans ON decision_time >= since"
"""The cohort with `unreviewed`: the share of decisions like each that the draws at its time say nothing about."""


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


def weigh_reviews(database: Database, path: str, target: str, anywhere: Callable[..., str]) -> Sampling:
    """Set `weight` and `independent_weight` in the table `labels`. It needs `journal` and the view `cohort`.

    A stratum's reviews are counted wherever they are, which `anywhere` finds, as in `Cohort`.
    """
    database.execute(_STRATA, [path, target])
    if not database.execute("FROM drawn_strata LIMIT 1").fetchall():
        return Sampling()
    database.execute(_REVIEWS.format("labels"))
    database.execute(_LEAVE_OTHER_DRAWS)
    if not (strata := [name for (name,) in database.execute("SELECT event_id FROM drawn_strata").fetchall() if name]):
        return Sampling()
    if (table := anywhere(_OF_A_REVIEW, Only(), any_among("review_ids", strata))) != "labels":
        database.execute(_REVIEWS.format(table))
    database.execute(_WEIGH)
    database.execute(f"CREATE TABLE in_spans AS SELECT since, count(*) AS labels FROM {WITH_SPANS} GROUP BY since")
    draws = database.execute(
        f"""SELECT {", ".join(DrawReturns.__struct_fields__)} FROM draws
            WHERE EXISTS (FROM in_spans WHERE since BETWEEN first_decision AND last_decision)
            ORDER BY first_decision, draw"""
    ).fetchall()
    ((unrepresented,),) = database.execute(
        """SELECT if(EXISTS (FROM labels SEMI JOIN reviews USING (line)), fsum(unreviewed * labels) / sum(labels), 0)
           FROM in_spans JOIN spans USING (since)"""
    ).fetchall()
    return Sampling([DrawReturns(*row) for row in draws], unrepresented)
