"""The gate's check that a feed was alive while its silence was being read as a value."""

from datetime import UTC
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, some
from sidecar.ledger.base import rfc3339
from sidecar.terminal import counted


def outcome_feed_silent(training: TrainingSet) -> Finding:
    cohort = training.cohort
    gapped = cohort.one("SELECT count(*) AS n FROM judged WHERE list_contains(gaps, 'feed_outage')")["n"]
    if not gapped:
        return Finding("pass", "No label has the gap feed_outage.")
    holes = _holes(cohort)
    spans = [f"{one['source']} from {rfc3339(one['since'])} to {rfc3339(one['until'])}" for one in holes]
    detail = f"{gapped:,} of {counted(training.judged, 'label')} have the gap feed_outage"
    detail += f", for want of word from {some(spans)}." if spans else "."
    figures = {"feed_outage": gapped, "holes": holes[:MOST_FIGURES]}
    if (training.judged - gapped) / training.judged >= training.limits.min_traceable:
        return Finding("pass", detail, figures)
    advice = "Resend that period and run `sidecar vouch`, or leave those decisions out."
    return Finding("block", f"{detail} {advice}", figures)


def _holes(cohort: Cohort) -> list[dict[str, Any]]:
    """The spans that the cohort's open `feed_outage` entries wait for. Overlapping spans of a source are merged."""
    rows = cohort.rows(
        """SELECT DISTINCT source, since, until FROM quarantine
           WHERE reason = 'feed_outage' AND path = ? AND since <= until
               AND decision_id IN (SELECT decision_id FROM judged WHERE list_contains(gaps, 'feed_outage'))""",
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
