"""The gate's checks that labels are settled, and were made under settings that fit them."""

from datetime import UTC, timedelta

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.chance import FEW_CASES
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, out_of, some
from sidecar.evidence.loading import WRONG_TYPE
from sidecar.ledger.base import rfc3339
from sidecar.ledger.only import Only
from sidecar.terminal import counted

_LATELY = timedelta(weeks=2)


def label_window_open(training: TrainingSet) -> Finding:
    cohort = training.cohort
    found = cohort.one(
        """SELECT count(*) FILTER (NOT mature) AS labels, count(DISTINCT case_id) FILTER (NOT mature) AS cases,
           min(decision_time) FILTER (NOT mature) AS first_open, min(decision_time) AS first FROM judged"""
    )
    if not found["labels"]:
        return Finding("pass", f"All {training.judged:,} labels are mature.")
    detail = (
        f"{found['labels']:,} of {counted(training.judged, 'label')} ({counted(found['cases'], 'case')}) are immature, "
        "so quick outcomes would be counted ahead of slow ones. "
    )
    latest = found["first_open"].replace(tzinfo=UTC) if found["first"] < found["first_open"] else None
    if latest:
        detail += f"The latest cohort that passes has --to {rfc3339(latest)}"
    else:
        detail += "The earliest is one of them, so no --to passes: wait for its window, and for its feeds to report."
    return Finding("block", detail, {"immature": found["labels"], "latest_to": latest})


def policy_not_reconstructable(training: TrainingSet) -> Finding:
    cohort = training.cohort
    named = cohort.rows(
        """SELECT policy_id, policy_version, count(*) AS labels, count(DISTINCT case_id) AS cases,
               count(policy_digest) > 0 OR [policy_id, policy_version] IN (
                   SELECT [policy_id, policy_version] FROM journal WHERE type = 'policy') AS published,
               [policy_id, policy_version] IN (
                   SELECT [policy_id, policy_version] FROM quarantine
                   WHERE reason = 'conflict' AND record_type = 'policy') AS conflict
           FROM judged WHERE policy_version IS NOT NULL GROUP BY policy_id, policy_version ORDER BY 3 DESC, 1, 2"""
    )
    if not named:
        return Finding("not_applicable", "No label names a policy version.")
    faulty = [row for row in named if row["conflict"] or not row["published"]]
    if not faulty:
        return Finding("pass", f"Every policy version that is named ({len(named):,}) has one published definition.")
    faults = [
        f"{row['policy_id']} version {row['policy_version']} "
        f"{'has two different definitions' if row['conflict'] else 'was never published'} "
        f"({counted(row['labels'], 'label')}, {counted(row['cases'], 'case')})"
        for row in faulty
    ]
    advice = "Publish what is missing. For a conflict, give the new definition a new version, and leave out the old."
    return Finding("block", f"Policy {some(faults)}. {advice}", {"policies": faulty[:MOST_FIGURES]})


def leakage(training: TrainingSet) -> Finding:
    cohort, least = training.cohort, training.limits.min_traceable
    found = cohort.one(
        """SELECT count(*) AS labels, count(first_outcome) AS with_outcome, count(*) FILTER (
               recommendation_recorded_time > greatest(recommendation_time + ?::INTERVAL, first_outcome)
               AND first_outcome IS NOT NULL) AS late
           FROM cohort
           WHERE recommendation_time IS NOT NULL AND line IN (SELECT line FROM training WHERE kept)""",
        [cohort.path.link_wait],
    )
    if not found["labels"]:
        return Finding("not_applicable", "No eligible label has a recommendation.")
    if not (late := found["late"]):
        return Finding("pass", "No recommendation was recorded late and after an outcome of its label.")
    # Where most labels rest on silence, the few that have an outcome are the ones that can leak it.
    among, what = (found["with_outcome"], " with an outcome") if late >= FEW_CASES else (training.rows, "")
    detail = (
        f"{out_of(late, among, f'eligible labels{what}')} have a recommendation that was recorded over link_wait after "
        "its own time, and after an outcome."
    )
    if (among - late) / among >= least:
        return Finding("pass", detail, {"labels": late})
    advice = "Its features may hold the answer: log them when the model scores, or leave those decisions out."
    return Finding("block", f"{detail} {advice}", {"labels": late})


def settings_mismatch(training: TrainingSet) -> Finding:
    cohort, censoring = training.cohort, list(training.cohort.target.censored_by)
    windows = cohort.rows(
        """SELECT date_diff('microsecond', decision_time, window_end) / 1e6 AS seconds, count(*) AS labels,
               min(decision_time) AS first FROM judged GROUP BY 1 ORDER BY first, 1"""
    )
    for row in windows:
        row["first"] = row["first"].replace(tzinfo=UTC)
    faults = []
    if len(windows) > 1:
        spans = [
            f"{timedelta(seconds=row['seconds']) / timedelta(days=1):g} days on {counted(row['labels'], 'label')} "
            f"from {rfc3339(row['first'])}"
            for row in windows
        ]
        faults.append(
            f"The labels have different windows, so their values mean different things: {some(spans)}. "
            "Choose a period on one side of the change."
        )
    commonest = _commonest_actions(cohort, censoring) if censoring and not training.alone else []
    if commonest and commonest[0] not in censoring:
        faults.append(
            f"No action of censored_by ({some(censoring)}) occurs anywhere in the ledger, whose commonest are "
            f"{some(commonest)}. If it is misspelt, outcomes that could not show are being read as values: "
            "correct censored_by, or remove it."
        )
    if faults:
        return Finding("block", " ".join(faults), {"windows": windows[:MOST_FIGURES]})
    occurs = ", and an action of censored_by occurs in the ledger" if censoring and not training.alone else ""
    return Finding("pass", f"Every label has the same window{occurs}.")


def _commonest_actions(cohort: Cohort, censoring: list[str]) -> list[str]:
    """Those of `censoring` come first. All the ledger is read only if the period and the weeks before it have none."""

    def found_in(table: str) -> list[str]:
        rows = cohort.rows(
            f"""SELECT action FROM (
                    SELECT unnest(list_append([a.action FOR a IN actions], selected)) AS action FROM {table})
                WHERE action IS NOT NULL GROUP BY action
                ORDER BY list_contains(?::VARCHAR[], action) DESC, count(*) DESC, action LIMIT 5""",
            [censoring],
        )
        return [row["action"] for row in rows]

    actions, start = found_in("cohort"), cohort.scope.start
    lately = [Only(start=start - _LATELY, end=start)] if start and start.year > 1 else []
    for only in (*lately, Only()):
        if not actions or actions[0] not in censoring:
            actions = found_in(cohort.anywhere(["actions.action", "selected"], only))
    return actions


def revision_pending(training: TrainingSet) -> Finding:
    cohort = training.cohort
    if not cohort.ledger.unrevised_decisions:
        return Finding("pass", "No label waits to be revised under changed rules.")
    if not cohort.unrevised:
        return Finding("not_applicable", "Labels are being revised, and this --as-of reads them as they stood then.")
    detail = (
        f"The rules have changed, and the labels of {counted(cohort.unrevised, 'decision')} in this ledger "
        "still follow the old ones. Wait until `sidecar status` shows none left."
    )
    return Finding("block", detail, {"unrevised_decisions": cohort.unrevised})


def wrong_value_type(training: TrainingSet) -> Finding:
    cohort = training.cohort
    if not cohort.wrong_type:
        return Finding("pass", f"Every value fits the target's type, {cohort.target.type}.")
    values = cohort.rows(
        """SELECT coalesce(to_json(left(value_text, 80)), to_json(value))::VARCHAR AS value, count(*) AS labels,
               count(*) OVER () AS total
           FROM cohort WHERE list_contains(ineligible, ?) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5""",
        [WRONG_TYPE],
    )
    found = some([f"{row['value']} on {row['labels']:,}" for row in values], values[0]["total"])
    detail = (
        f"{cohort.wrong_type:,} of {counted(cohort.size, 'label')} have a value that does not fit the target's type, "
        f"{cohort.target.type}: {found}. Leaving only those out could skew the rest. Correct the target's type or "
        "classes, or choose a --from after them."
    )
    return Finding("block", detail, {"labels": cohort.wrong_type})
