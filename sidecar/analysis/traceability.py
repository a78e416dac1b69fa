"""Policy traceability: of all the outcomes that came in, the share that reached a traceable label."""

from sidecar.analysis.cohort import Cohort, naive
from sidecar.analysis.statistics import Ratio

STRAY_OUTCOMES = """(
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
    GROUP BY o.decision_id, o.case_id, o.source, o.event_id, o.event_time, o.value, o.corrects"""

# A stray counts against every cohort that it could belong to, so one with a misspelt path counts on all paths.
_IN_QUARANTINE = f"""
    SELECT min(coalesce(case_id, decision_id, quarantine_id)), false FROM {STRAY_OUTCOMES}
    WHERE NOT coalesce(
        list_contains($other_paths::VARCHAR[], path) OR list_contains($other_targets::VARCHAR[], target)
        OR decision_id IN (SELECT decision_id FROM labels EXCEPT SELECT decision_id FROM cohort)
        OR coalesce(event_time, recorded_time) < $earliest::TIMESTAMP
        OR event_time >= $latest::TIMESTAMP AND list_contains($windowed::VARCHAR[], source), false)
    GROUP BY coalesce(record, quarantine_id)"""


def policy_traceability(cohort: Cohort) -> Ratio:
    scope = cohort.scope
    parameters = {
        "other_paths": [name for name in cohort.settings.paths if name != scope.path],
        "other_targets": [name for name in cohort.path.targets if name != scope.target],
        "earliest": scope.start and naive(scope.start - cohort.path.clock_skew),
        "latest": scope.end and naive(scope.end + cohort.target.window),
        "windowed": [name for name, source in cohort.target.sources.items() if source.is_windowed],
    }
    outcomes = f"({_ON_LABELS} UNION ALL {_IN_QUARANTINE})"
    traced: Ratio = cohort.ratios({"traced": "traced"}, source=outcomes, parameters=parameters)[0]["traced"]
    return traced
