"""The gate's check that a feed was alive while its silence was being read as a value."""

from collections import Counter
from datetime import UTC, timedelta
from typing import Any

from sidecar.evidence import loading
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.verdict import Finding, some
from sidecar.evidence.measures.traceability import QUARANTINED_OUTCOMES
from sidecar.ledger.base import rfc3339
from sidecar.terminal import counted

_SHARE_OF_WINDOW = 20
_SET_ASIDE = 3
_MOST_FIGURES = 100

# The usual spacing is the median by time and not by count, or a feed that sends a daily batch would seem to report
# every second. The longest few pauses are set aside, or a long outage would make itself usual.
_USUAL = f"""
    WITH ordinary AS (
        SELECT length FROM pauses
        QUALIFY row_number() OVER (ORDER BY length DESC) > least({_SET_ASIDE}, greatest(1, count(*) OVER () // 2)))
    SELECT min(length) AS usual FROM (
        SELECT length FROM ordinary QUALIFY 2 * sum(length) OVER (ORDER BY length) >= sum(length) OVER ())"""
_OUTAGES = f"""
    SELECT stopped, resumed, count(*) AS labels, count(DISTINCT case_id) AS cases
    FROM (FROM pauses WHERE length > $longest AND NOT vouched)
    JOIN (SELECT case_id, decision_time, window_end FROM cohort WHERE basis = 'silence' AND source IN $names)
        ON stopped < window_end AND resumed > decision_time
    WHERE {_SHARE_OF_WINDOW} * date_diff('microsecond', greatest(stopped, decision_time), least(resumed, window_end))
        > date_diff('microsecond', decision_time, window_end)
    GROUP BY stopped, resumed ORDER BY labels DESC, stopped"""


def outcome_feed_silent(cohort: Cohort) -> Finding:
    """Block if too many labels have the gap `feed_outage`, or if a source paused for unusually long.

    Labels with the gap have no value. The second test is for labels that do take their value from silence.
    """
    gapped = cohort.one("SELECT count(*) AS n FROM cohort WHERE list_contains(gaps, 'feed_outage')")["n"]
    if not gapped:
        return _unusual_pauses(cohort)
    holes = _holes(cohort)
    spans = [f"{one['source']} from {rfc3339(one['since'])} to {rfc3339(one['until'])}" for one in holes]
    detail = f"{gapped:,} of {counted(cohort.size, 'label')} have the gap feed_outage"
    detail += f", for want of word from {some(spans)}." if spans else "."
    if (cohort.size - gapped) / cohort.size < cohort.path.gate.min_traceable:
        advice = "Resend that period and run `sidecar vouch`, or leave those decisions out."
        return Finding("block", f"{detail} {advice}", {"feed_outage": gapped, "holes": holes[:_MOST_FIGURES]})
    rest = _unusual_pauses(cohort)
    return rest._replace(detail=f"{detail} {rest.detail}")


def _holes(cohort: Cohort) -> list[dict[str, Any]]:
    """The spans that the cohort's open `feed_outage` entries wait for. Overlapping spans of a source are merged."""
    rows = cohort.rows(
        """SELECT DISTINCT source, since, until FROM quarantine
           WHERE reason = 'feed_outage' AND path = ? AND since <= until
               AND decision_id IN (SELECT decision_id FROM cohort WHERE list_contains(gaps, 'feed_outage'))""",
        [cohort.scope.path],
    )
    holes: list[dict[str, Any]] = []
    for source, since, until in sorted((cohort.names_of(r["source"])[0], r["since"], r["until"]) for r in rows):
        since, until = since.replace(tzinfo=UTC), until.replace(tzinfo=UTC)
        if holes and holes[-1]["source"] == source and since <= holes[-1]["until"]:
            holes[-1]["until"] = max(until, holes[-1]["until"])
        else:
            holes.append({"source": source, "since": since, "until": until})
    return holes


def _unusual_pauses(cohort: Cohort) -> Finding:
    resting = Counter[str]()
    for row in cohort.rows("SELECT source, count(*) AS n FROM cohort WHERE basis = 'silence' GROUP BY 1"):
        resting[cohort.names_of(row["source"])[0]] += row["n"]
    if not resting:
        return Finding("not_applicable", "No label rests on a source's silence.")
    outages: list[dict[str, Any]] = []
    steady, too_sparse = [], []
    for source, labels in sorted(resting.items()):
        _find_pauses(cohort, source)
        if (usual_us := cohort.one(_USUAL)["usual"]) is None:
            too_sparse.append(f"{source} has reported too seldom to have a usual spacing: send heartbeats")
            continue
        steady.append(
            f"{source} reports about every {_span(usual_us)}, and its silence gives {counted(labels, 'label')}"
        )
        longest = usual_us * cohort.path.gate.silence_factor
        for row in cohort.rows(_OUTAGES, {"names": cohort.names_of(source), "longest": longest}):
            times = {name: row[name].replace(tzinfo=UTC) for name in ("stopped", "resumed")}
            outages.append({"source": source, **row, **times, "usual_spacing_seconds": usual_us / 1e6})
    if not outages:
        detail = f"{some(steady)}. No long pause falls in their windows. " if steady else ""
        return Finding(
            "pass" if steady else "not_applicable", (detail + (f"{some(too_sparse)}." if too_sparse else "")).strip()
        )
    faults = [
        f"{one['source']} said nothing from {rfc3339(one['stopped'])} to {rfc3339(one['resumed'])} "
        f"({_span((one['resumed'] - one['stopped']) / timedelta(microseconds=1))}, against a usual "
        f"{_span(one['usual_spacing_seconds'] * 1e6)}), in the windows of {counted(one['labels'], 'label')} "
        f"({counted(one['cases'], 'case')}) that rest on its silence"
        for one in outages
    ]
    advice = (
        "Outcomes may have been lost and read as values: resend that period and run `sidecar vouch`, "
        "or leave those decisions out."
    )
    return Finding("block", f"{some(faults)}. {advice}", {"outages": outages[:_MOST_FIGURES]})


def _find_pauses(cohort: Cohort, source: str) -> None:
    """Make the table `pauses`, with a row for the time between each two reports of the source.

    A report is any heartbeat or outcome on this path, even one that is outside the cohort or in quarantine.
    """
    scope, tables = cohort.scope, ["labels"]
    for number, (name, target) in enumerate(cohort.path.targets.items()):
        if name != scope.target and source in target.sources:
            tables.append(f"labels_{number}")
            cohort.database.execute(f"DROP TABLE IF EXISTS {tables[-1]}")
            loading.load_labels(cohort.database, cohort.ledger, cohort.rules, name, scope.as_of, tables[-1])
    outcomes = " UNION ALL ".join(f"SELECT unnest(outcomes) AS o FROM {table}" for table in tables)
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE pauses AS
            WITH reports AS (
                SELECT least(o.event_time, o.recorded_time) AS time FROM ({outcomes}) WHERE o.source IN $names
                UNION SELECT least(event_time, recorded_time) FROM (
                    SELECT path, source, event_time, recorded_time FROM journal WHERE type = 'heartbeat' UNION ALL
                    SELECT path, source, event_time, recorded_time FROM {QUARANTINED_OUTCOMES}
                    WHERE reason IN ('no_decision', 'outcome_before_decision', 'unknown_correction')
                ) WHERE path = $path AND source IN $names)
            SELECT *, date_diff('microsecond', stopped, resumed) AS length, EXISTS (
                FROM journal WHERE type = 'heartbeat' AND path = $path AND source IN $names
                    AND since <= stopped AND least(event_time, recorded_time) >= resumed) AS vouched
            FROM (SELECT lag(time) OVER (ORDER BY time) AS stopped, time AS resumed FROM reports)
            WHERE stopped IS NOT NULL""",
        {"names": cohort.names_of(source), "path": scope.path},
    )


def _span(microseconds: float) -> str:
    seconds = microseconds / 1e6
    size, unit = next((one for one in ((86_400, "d"), (3600, "h"), (60, "min")) if seconds >= one[0]), (1, "s"))
    return f"{round(seconds / size, 3 if seconds < 1 else 1):g} {unit}"
