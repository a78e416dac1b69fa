"""The decisions on which a candidate and a baseline can be compared, and the reasons why they may not be."""

import numpy as np

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.sequence import Labelled, Metric
from sidecar.evidence.gate.verdict import out_of, some
from sidecar.evidence.measures.quality import are_probabilities

# What each version said of each decision: the recommendation that the policy used, or else its first shadow.
_SAID = """(
    FROM (
        SELECT line, model_version, score, scores, recommended, true AS live, recommendation_time AS event_time,
            recommendation_recorded_time AS recorded_time FROM cohort
        UNION ALL
        SELECT line, o.model_version, o.score, o.scores, o.recommended, false, o.event_time, o.recorded_time
        FROM (SELECT line, unnest(other_recommendations) AS o FROM cohort) WHERE o.variant IS NULL)
    WHERE model_version IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY line, model_version ORDER BY live DESC, event_time, score, recommended) = 1
)"""
# The policy used the live score, so that one is known to be in time if it was logged promptly. Silence is an outcome
# too, known when the window ends.
_LATE = """coalesce(
    said.recorded_time > first_outcome
        AND NOT (live AND said.recorded_time <= said.event_time + $link_wait::INTERVAL)
    OR said.event_time > decision_time + $link_wait::INTERVAL AND said.event_time > least(
        list_min([o.event_time FOR o IN outcomes]), if(routine.basis = 'silence', window_end, NULL)), false)"""


class Unfair(Exception):
    """The two versions cannot be compared fairly. The message says why, and what to do."""


class Contest:
    """Makes the table `contest`: a row for each mature decision and version, from the time when both were running.

    Scores that came too late are left out. `shared` marks the decisions that both versions scored.
    """

    def __init__(self, cohort: Cohort, candidate: str, baseline: str) -> None:
        self.cohort, self.names = cohort, {True: candidate, False: baseline}
        versions = [row["v"] for row in cohort.rows(f"SELECT DISTINCT model_version AS v FROM {_SAID} ORDER BY v")]
        if missing := [version for version in (candidate, baseline) if version not in versions]:
            raise Unfair(
                f"Model version {' and '.join(missing)} scored no decision of this cohort, which has "
                f"{some(versions) or 'none'}. Check the name, or run it as a shadow first."
            )
        self._load()
        self.metric = self._metric()
        self.by_choice = self.metric in (Metric.ACCURACY, Metric.BY_CLASS)
        """Whether each model names a class, in `recommended`, where others give a `score`."""
        self._keep_timely_and_concurrent()
        found = cohort.one(
            """SELECT count(*) FILTER (is_candidate) AS candidate, count(*) FILTER (NOT is_candidate) AS baseline,
                   count(*) FILTER (shared AND is_candidate) AS shared, count(DISTINCT line) AS decisions
               FROM contest"""
        )
        self.paired: bool = 2 * found["shared"] > min(found["candidate"], found["baseline"])
        """Whether they are compared on the same decisions. If not, they ran side by side."""
        self.decisions: int = found["shared"] if self.paired else found["decisions"]

    def _load(self) -> None:
        cohort = self.cohort
        read = "as_text" if cohort.values == "text" else "as_number"
        cohort.database.execute(
            f"""CREATE OR REPLACE TEMP TABLE contest AS
                SELECT line, case_id, decision_time, action, attributes, said.score, said.scores, said.recommended,
                    said.model_version = $candidate AS is_candidate, false AS shared,
                    list_contains($positive::VARCHAR[], said.recommended) AS positive,
                    {_LATE} AS late, len(outcomes) > 0 AS has_outcome,
                    CASE WHEN has_value THEN {read}(independent.value) END AS independent, independent_weight,
                    CASE WHEN traceable AND NOT blocked THEN {read}(routine.value) END AS routine,
                    1 / coalesce(cohort.routine.sample_probability, 1) AS routine_weight,
                    len([o FOR o IN outcomes IF o.event_time > window_end AND NOT o.counted
                        AND list_contains($reviewers::VARCHAR[], o.source)]) > 0 AS aged_out
                FROM cohort JOIN {_SAID} said USING (line)
                WHERE mature AND said.model_version IN ($candidate, $baseline)""",
            {
                "candidate": self.names[True],
                "baseline": self.names[False],
                "positive": list(cohort.path.audit.positive_actions),
                "link_wait": cohort.path.link_wait,
                "reviewers": [name for name, one in cohort.target.sources.items() if one.kind == "independent"],
            },
        )

    def _metric(self) -> Metric:
        cohort = self.cohort
        found = cohort.one(
            """SELECT count(DISTINCT is_candidate) FILTER (score IS NOT NULL) = 2 AS scores,
               count(DISTINCT is_candidate) FILTER (cardinality(scores) > 0) = 2 AS by_class,
               min(list_min(map_values(scores))) >= 0 AND max(list_max(map_values(scores))) <= 1 AS probabilities,
               count(DISTINCT is_candidate) FILTER (recommended IS NOT NULL) = 2 AS choices FROM contest"""
        )
        if found["by_class"] and cohort.values == "text":
            cohort.database.execute(
                """UPDATE contest SET recommended =
                   list_sort([(-entry.value, entry.key) FOR entry IN map_entries(scores)])[1][2]"""
            )
            return Metric.BY_CLASS if found["probabilities"] else Metric.ACCURACY
        if found["scores"] and cohort.values != "text":
            calibrated = cohort.values == "number" or are_probabilities(cohort, "contest")
            return Metric.SQUARED_ERROR if calibrated else Metric.AUC
        if found["choices"] and (
            cohort.values == "text" or (cohort.values == "binary" and cohort.path.audit.positive_actions)
        ):
            return Metric.ACCURACY
        raise Unfair(
            "The two cannot be compared: on mature labels, each needs scores, or recommended actions that are the text "
            "values or are named in audit.positive_actions."
        )

    def _keep_timely_and_concurrent(self) -> None:
        database = self.cohort.database
        database.execute(f"DELETE FROM contest WHERE {'recommended' if self.by_choice else 'score'} IS NULL")
        spans = self.cohort.rows(
            """SELECT min(decision_time) AS first, max(decision_time) AS last FROM contest WHERE NOT late
               GROUP BY is_candidate"""
        )
        first, last = None, None
        if len(spans) == 2:
            first, last = max(span["first"] for span in spans), min(span["last"] for span in spans)
            database.execute("DELETE FROM contest WHERE decision_time NOT BETWEEN ? AND ?", [first, last])
        # Leaving out many late scores would leave the labels whose outcomes are slow, which are no fair sample.
        for row in self.cohort.rows(
            """SELECT is_candidate, count(*) FILTER (late) AS late, count(*) FILTER (late OR has_outcome) AS known
               FROM contest GROUP BY 1 HAVING bool_or(late) ORDER BY 1 DESC"""
        ):
            if first is None or (row["known"] - row["late"]) / row["known"] < self.cohort.path.gate.min_traceable:
                raise Unfair(
                    f"{self.names[row['is_candidate']]} scored {out_of(row['late'], row['known'], 'decisions')} after "
                    "an outcome was known, so it may have seen the answer. Run it as a shadow when decisions are made."
                )
        database.execute(
            """DELETE FROM contest WHERE late;
               UPDATE contest SET shared = true
               WHERE line IN (SELECT line FROM contest GROUP BY 1 HAVING count(*) = 2)"""
        )
        if self.cohort.one("SELECT count(DISTINCT is_candidate) AS n FROM contest")["n"] < 2:
            raise Unfair(
                "The two never ran at the same time, so one may have had easier cases. Run the candidate as a shadow, "
                "or split the traffic between them at random."
            )

    def unreviewed_actions(self) -> list[str]:
        """The common actions under which there is no independent label, so that a gain says nothing of them."""
        found = self.cohort.rows(
            """SELECT action FROM contest WHERE action IS NOT NULL GROUP BY action
               HAVING count(DISTINCT line) >= ? AND count(independent) = 0 ORDER BY count(*) DESC, action""",
            [self.cohort.path.gate.min_group],
        )
        return [row["action"] for row in found]

    def labelled(self, reading: str) -> tuple[Labelled, Labelled]:
        """The candidate's and the baseline's answers beside the `routine` or the `independent` reading."""
        said, truth = "positive::INT" if self.by_choice else "score", reading
        error = "0"
        if self.metric == Metric.BY_CLASS:
            error = f"list_sum([p * p FOR p IN map_values(scores)]) - 2 * coalesce(scores[{reading}], 0) + 1"
        if self.cohort.values == "text":
            said, truth = (f"(SELECT number FROM classes WHERE name = {text})" for text in ("recommended", reading))
        found = self.cohort.database.execute(
            f"""WITH classes AS (
                    SELECT name, row_number() OVER (ORDER BY name) AS number
                    FROM (SELECT recommended AS name FROM contest UNION SELECT {reading}::VARCHAR FROM contest))
                SELECT is_candidate, dense_rank() OVER (ORDER BY case_id) - 1 AS "case", {reading}_weight AS weight,
                    {truth}::DOUBLE AS truth, {said}::DOUBLE AS said, {error} AS error_by_class
                FROM contest WHERE {reading} IS NOT NULL AND (shared OR NOT {self.paired})
                ORDER BY line, is_candidate"""
        ).fetchnumpy()
        is_candidate = np.asarray(found["is_candidate"], dtype=bool)
        candidate, baseline = (
            Labelled(*(np.asarray(found[name])[side] for name in Labelled._fields))
            for side in (is_candidate, ~is_candidate)
        )
        return candidate, baseline
