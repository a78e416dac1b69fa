"""Policy traceability: of all the outcomes that came in, the share that reached a traceable label."""

from typing import Any

from sidecar.evidence.cohort import Cohort, naive
from sidecar.evidence.statistics import Ratio
from sidecar.ledger.only import Only

# What is open in quarantine and is, or may be, an outcome, with whatever its original says plainly.
QUARANTINED_OUTCOMES = """(
    SELECT * REPLACE (coalesce(target, fields ->> 'target') AS target, coalesce(source, fields ->> 'source') AS source),
        TRY_CAST(regexp_extract(fields ->> 'event_time', '^(.+)(Z|[+]00:00)$', 1) AS TIMESTAMP) AS event_time,
        coalesce(record_type = 'outcome', (fields ->> 'type') = 'outcome', ends_with(topic, '.outcomes'), false)
            AS is_outcome
    FROM (SELECT *, TRY_CAST(record AS JSON) AS fields FROM quarantine)
    WHERE is_outcome OR record_type IS NULL AND reason IN ('undecodable', 'invalid', 'too_large')
)"""
_PRESENT_NAME = "coalesce(map($earlier::VARCHAR[], $now::VARCHAR[])[{0}], {0})"

_SAME_OUTCOME = f"""o.decision_id, o.case_id, {_PRESENT_NAME.format("o.source")},
    o.event_id, o.event_time, o.value, o.corrects"""
_OUTCOMES = "(SELECT case_id, traceable, unnest(outcomes) AS o FROM cohort)"
_HASH = "hash(o.decision_id, o.case_id, o.event_id, o.event_time)"
_OF_A_LABEL = f"""{_PRESENT_NAME.format("o.source")} AS source, o.value,
    true AS is_outcome, NULL::VARCHAR AS input, NULL::VARCHAR AS topic"""
# An outcome that names only its case can be on several labels, and counts once. Most have a hash of their own, and so
# need no comparing.
_ALIKE = f"""
    CREATE OR REPLACE TEMP TABLE alike AS SELECT {_HASH} AS key FROM {_OUTCOMES}
    GROUP BY key HAVING count(*) > 1"""
_EACH_ON_ONE_LABEL = f"SELECT case_id, traceable AS traced, {_OF_A_LABEL} FROM {_OUTCOMES}"
_ON_LABELS = f"""
    {_EACH_ON_ONE_LABEL} ANTI JOIN alike ON key = {_HASH}
    UNION ALL
    SELECT min(case_id), bool_or(traceable), {_OF_A_LABEL} FROM {_OUTCOMES} SEMI JOIN alike ON key = {_HASH}
    GROUP BY {_SAME_OUTCOME}"""

_WITHDRAWN = "{named} WHERE list_contains(ineligible, 'no_consent')"

_WITHDRAWS = "reason = 'no_decision' AND (fields ->> 'consent') = 'false'"
# A time that was refused says nothing of the period, and nor does the time that a file's line borrows from another.
_OF_ANOTHER_COHORT = """
    list_contains($other_paths::VARCHAR[], path) OR list_contains($other_targets::VARCHAR[], target)
    OR reason NOT IN ('future_time', 'outcome_before_decision') AND (
        coalesce(event_time, if(topic IS NULL, NULL, recorded_time)) < $earliest::TIMESTAMP
        OR event_time >= $latest::TIMESTAMP AND list_contains($windowed::VARCHAR[], source))"""

# A quarantined outcome counts against every cohort that it could belong to: with a misspelt path, against all.
# It does not count if it only withdraws consent for a forgotten label, since that has taken effect.
_IN_QUARANTINE = f"""
    SELECT min(coalesce(case_id, decision_id, quarantine_id)), false, min({_PRESENT_NAME.format("source")}),
        any_value(if((fields ->> 'type') = 'outcome', (fields -> 'value')::VARCHAR, NULL)), bool_or(is_outcome),
        min(if((fields ->> 'type') = 'message', fields ->> 'input', NULL)), min(topic)
    FROM {QUARANTINED_OUTCOMES}
    WHERE NOT coalesce({_OF_ANOTHER_COHORT}
        OR decision_id IN (SELECT decision_id FROM {{named}}) AND decision_id NOT IN (SELECT decision_id FROM cohort)
        OR {_WITHDRAWS} AND if(decision_id IS NULL,
            case_id IN (SELECT case_id FROM {_WITHDRAWN}), decision_id IN (SELECT decision_id FROM {_WITHDRAWN})),
        false)
    GROUP BY coalesce(record, quarantine_id)"""


def list_outcomes(cohort: Cohort) -> Ratio:
    """Make the table `all_outcomes`: each that may belong to the cohort, with its `source`, `value` and `traced`.

    It includes the messages that could not be read, for which `is_outcome` is false. Their `input` or `topic` says
    where they came from. It returns the policy traceability.
    """
    outcomes, parameters = _all_outcomes(cohort)
    cohort.database.execute(f"CREATE OR REPLACE TEMP TABLE all_outcomes AS {outcomes}", parameters)
    return _traced(cohort, "FROM all_outcomes")


def policy_traceability(cohort: Cohort) -> Ratio:
    return _traced(cohort, *_all_outcomes(cohort))


def _traced(cohort: Cohort, outcomes: str, parameters: dict[str, Any] | None = None) -> Ratio:
    source = f"(FROM ({outcomes}) WHERE is_outcome)"
    traced: Ratio = cohort.ratios({"traced": "traced"}, source=source, parameters=parameters)[0]["traced"]
    return traced


def _all_outcomes(cohort: Cohort) -> tuple[str, dict[str, Any]]:
    """A query, with its parameters."""
    scope, sources = cohort.scope, cohort.rules.targets[cohort.scope.target].sources
    parameters = {
        "other_paths": [name for name in cohort.settings.paths if name != scope.path],
        "other_targets": [name for name in cohort.path.targets if name != scope.target],
        "earlier": list(cohort.rules.renamed),
        "now": list(cohort.rules.renamed.values()),
        "earliest": scope.start and naive(scope.start - cohort.path.clock_skew),
        "latest": scope.end and naive(scope.end + cohort.target.window),
        "windowed": [one for name, source in sources.items() if source.windowed for one in cohort.names_of(name)],
    }
    quarantined = _IN_QUARANTINE.format(named=_named_labels(cohort, parameters))
    cohort.database.execute(_ALIKE)
    outcomes = f"{_ON_LABELS if cohort.rows('FROM alike LIMIT 1') else _EACH_ON_ONE_LABEL} UNION ALL {quarantined}"
    return outcomes, parameters


def _named_labels(cohort: Cohort, parameters: dict[str, Any]) -> str:
    """A table with the labels, of any period, that the quarantined outcomes name."""
    found = cohort.rows(
        f"""SELECT DISTINCT decision_id, if(decision_id IS NULL AND {_WITHDRAWS}, case_id, NULL) AS case_id
            FROM {QUARANTINED_OUTCOMES} WHERE NOT coalesce({_OF_ANOTHER_COHORT}, false)""",
        {name: value for name, value in parameters.items() if name not in ("earlier", "now")},
    )
    decisions, cases = ({row[name] for row in found} - {None} for name in ("decision_id", "case_id"))
    return cohort.anywhere(["decision_id", "case_id", "eligible", "ineligible"], Only(decisions=decisions, cases=cases))
