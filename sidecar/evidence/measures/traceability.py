"""Policy traceability: of all the outcomes that came in, the share that reached a traceable label."""

from sidecar.evidence.cohort import Cohort, naive
from sidecar.evidence.statistics import Ratio

QUARANTINED_OUTCOMES = """(
    SELECT * REPLACE (coalesce(target, fields ->> 'target') AS target, coalesce(source, fields ->> 'source') AS source,
        TRY_CAST(regexp_extract(fields ->> 'event_time', '^(.+)(Z|[+]00:00)$', 1) AS TIMESTAMP) AS event_time)
    FROM (SELECT *, TRY_CAST(record AS JSON) AS fields FROM quarantine)
    WHERE coalesce(record_type = 'outcome', (fields ->> 'type') = 'outcome', ends_with(origin.topic, '.outcomes'))
)"""
"""The outcomes that are open in quarantine, with whatever their originals say plainly."""

# An outcome that names only its case can be on several labels, and counts once.
_ON_LABELS = """
    SELECT min(case_id) AS case_id, bool_or(traceable) AS traced
    FROM (SELECT case_id, traceable, unnest(outcomes) AS o FROM cohort)
    GROUP BY o.decision_id, o.case_id, coalesce(map($earlier::VARCHAR[], $now::VARCHAR[])[o.source], o.source),
        o.event_id, o.event_time, o.value, o.corrects"""

_WITHDRAWN = "labels WHERE list_contains(ineligible, 'no_consent')"

# A quarantined outcome counts against every cohort that it could belong to: with a misspelt path, against all.
# It does not count if it only withdraws consent for a forgotten label, since that has taken effect.
_IN_QUARANTINE = f"""
    SELECT min(coalesce(case_id, decision_id, quarantine_id)), false FROM {QUARANTINED_OUTCOMES}
    WHERE NOT coalesce(
        list_contains($other_paths::VARCHAR[], path) OR list_contains($other_targets::VARCHAR[], target)
        OR decision_id IN (SELECT decision_id FROM labels EXCEPT SELECT decision_id FROM cohort)
        OR reason = 'no_decision' AND (fields ->> 'consent') = 'false' AND if(decision_id IS NULL,
            case_id IN (SELECT case_id FROM {_WITHDRAWN}), decision_id IN (SELECT decision_id FROM {_WITHDRAWN}))
        OR coalesce(event_time, recorded_time) < $earliest::TIMESTAMP
        OR event_time >= $latest::TIMESTAMP AND list_contains($windowed::VARCHAR[], source), false)
    GROUP BY coalesce(record, quarantine_id)"""


def policy_traceability(cohort: Cohort) -> Ratio:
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
    outcomes = f"({_ON_LABELS} UNION ALL {_IN_QUARANTINE})"
    traced: Ratio = cohort.ratios({"traced": "traced"}, source=outcomes, parameters=parameters)[0]["traced"]
    return traced
