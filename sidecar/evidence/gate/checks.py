"""The gate's checks on how complete a cohort is."""

from datetime import UTC

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.verdict import Finding, some
from sidecar.evidence.loading import WRONG_TYPE
from sidecar.evidence.measures.run import absent_attributes
from sidecar.evidence.measures.traceability import policy_traceability
from sidecar.evidence.statistics import Ratio
from sidecar.ledger.base import rfc3339
from sidecar.terminal import counted

_MOST_FIGURES = 100


def _share(figure: Ratio, what: str) -> str:
    """Rounded down, so that a share just under a threshold never reads as meeting it."""
    percent = 10_000 * figure.numerator // figure.denominator / 100
    return f"{figure.numerator:,} of {figure.denominator:,} {what} ({percent:g}%; {counted(figure.cases, 'case')})"


def action_path_incomplete(cohort: Cohort) -> Finding:
    least = cohort.path.gate.min_traceable
    labels, outcomes = cohort.ratios({"traceable": "traceable"})[0]["traceable"], policy_traceability(cohort)
    detail = f"{_share(labels, 'labels')} are traceable"
    detail += f", and {_share(outcomes, 'outcomes')} reached one." if outcomes.denominator else ". No outcome came."
    figures = {"traceable": labels, "policy_traceability": outcomes}
    if all(one.value is None or one.value >= least for one in (labels, outcomes)):
        return Finding("pass", detail, figures)
    gaps = cohort.rows(
        "SELECT gap, count(*) AS n FROM (SELECT unnest(gaps) AS gap FROM cohort) GROUP BY gap ORDER BY n DESC, gap"
    )
    detail += f" min_traceable is {least:g}."
    if gaps:
        detail += " Gaps: " + some([f"{row['gap']} {row['n']:,}" for row in gaps]) + "."
    return Finding("block", detail + " Run `sidecar quarantine list`, which says what settles each.", figures)


def label_window_open(cohort: Cohort) -> Finding:
    found = cohort.one(
        """SELECT count(*) FILTER (NOT mature) AS labels, count(DISTINCT case_id) FILTER (NOT mature) AS cases,
           min(decision_time) FILTER (NOT mature) AS first_open, min(decision_time) AS first FROM cohort"""
    )
    if not found["labels"]:
        return Finding("pass", f"All {cohort.size:,} labels are mature.")
    detail = (
        f"{found['labels']:,} of {counted(cohort.size, 'label')} ({counted(found['cases'], 'case')}) are immature, "
        "so quick outcomes would be counted ahead of slow ones. "
    )
    latest = found["first_open"].replace(tzinfo=UTC) if found["first"] < found["first_open"] else None
    if latest:
        detail += f"The latest cohort that passes has --to {rfc3339(latest)}"
    else:
        detail += "The earliest is one of them, so no --to passes: wait for its window, and for its feeds to report."
    return Finding("block", detail, {"immature": found["labels"], "latest_to": latest})


def policy_not_reconstructable(cohort: Cohort) -> Finding:
    named = cohort.rows(
        """SELECT policy_id, policy_version, count(*) AS labels, count(DISTINCT case_id) AS cases,
               count(policy_digest) > 0 OR [policy_id, policy_version] IN (
                   SELECT [policy_id, policy_version] FROM journal WHERE type = 'policy') AS published,
               [policy_id, policy_version] IN (
                   SELECT [policy_id, policy_version] FROM quarantine
                   WHERE reason = 'conflict' AND record_type = 'policy') AS conflict
           FROM cohort WHERE policy_version IS NOT NULL GROUP BY policy_id, policy_version ORDER BY 3 DESC, 1, 2"""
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
    return Finding("block", f"Policy {some(faults)}. {advice}", {"policies": faulty[:_MOST_FIGURES]})


def subgroup_without_exposure(cohort: Cohort) -> Finding:
    least, absent = cohort.path.gate.min_group, absent_attributes(cohort)
    note = f" No label has the attribute {', '.join(absent)}." if absent else ""
    if not cohort.path.attributes:
        return Finding("not_applicable", "The path lists no attributes.")
    cohort.database.execute(
        """CREATE OR REPLACE TEMP TABLE subgroups AS
           SELECT attribute, attributes[attribute] AS subgroup, count(*) AS decisions, count(DISTINCT case_id) AS cases,
               coalesce(list(DISTINCT action) FILTER (has_value AND action IS NOT NULL), []) AS seen
           FROM cohort, (SELECT DISTINCT unnest($names::VARCHAR[]) AS attribute)
           GROUP BY attribute, subgroup HAVING subgroup IS NOT NULL AND count(*) >= $least""",
        {"names": list(cohort.path.attributes), "least": least},
    )
    if not (judged := cohort.one("SELECT count(*) AS n FROM subgroups")["n"]):
        return Finding("not_applicable", f"No subgroup has min_group ({least:,}) decisions.{note}")
    unseen = cohort.rows(
        f"""SELECT attribute, subgroup, decisions, cases, action, others, count(*) OVER () AS total
            FROM subgroups, (SELECT action, count(*) AS others FROM cohort WHERE has_value GROUP BY action)
            WHERE NOT list_contains(seen, action)
            ORDER BY decisions * others DESC, attribute, subgroup, action LIMIT {_MOST_FIGURES}"""
    )
    if not unseen:
        return Finding("pass", f"Every subgroup ({judged:,}) has valued labels under each action that has any.{note}")
    faults = [
        f"{row['attribute']} = {row['subgroup']} "
        f"({counted(row['decisions'], 'decision')}, {counted(row['cases'], 'case')}) "
        f"has no valued label under {row['action']}, where others have {row['others']:,}"
        for row in unseen
    ]
    total = unseen[0]["total"]
    advice = "A model would learn nothing of that action there: give it to a random few, or review a sample."
    rows = [{name: value for name, value in row.items() if name != "total"} for row in unseen]
    return Finding("block", f"{some(faults, total)}. {advice}{note}", {"subgroups": rows})


def selective_observation(cohort: Cohort) -> Finding:
    least = cohort.path.gate.min_observed
    (found,) = cohort.ratios({"observed": "CASE WHEN mature AND observation_state <> 'censored' THEN has_value END"})
    observed = found["observed"]
    if observed.value is None:
        return Finding("not_applicable", "No label is both mature and uncensored.")
    detail = f"{_share(observed, 'mature, uncensored labels')} have a value."
    if observed.value >= least:
        return Finding("pass", detail, {"observed": observed})
    advice = (
        "Those that were reported may be unlike the rest: find why outcomes are missing, or review a random sample."
    )
    return Finding("block", f"{detail} min_observed is {least:g}. {advice}", {"observed": observed})


def revision_pending(cohort: Cohort) -> Finding:
    if not cohort.ledger.unrevised_decisions:
        return Finding("pass", "No label waits to be revised under changed rules.")
    if not cohort.unrevised:
        return Finding("not_applicable", "Labels are being revised, and this --as-of reads them as they stood then.")
    detail = (
        f"The rules have changed, and the labels of {counted(cohort.unrevised, 'decision')} in this ledger "
        "still follow the old ones. Wait until `sidecar status` shows none left."
    )
    return Finding("block", detail, {"unrevised_decisions": cohort.unrevised})


def wrong_value_type(cohort: Cohort) -> Finding:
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
