"""The gate's checks that enough was observed, and not only of some kinds of decision."""

from sidecar.evidence.gate.chance import FEW_CASES, Total, too_few
from sidecar.evidence.gate.training_set import TrainingSet, in_subgroups
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, out_of, some
from sidecar.evidence.measures.run import absent_attributes
from sidecar.terminal import counted

_LEAST_RELATIVE_RATE = 0.1


def nothing_to_learn(training: TrainingSet) -> Finding:
    cohort = training.cohort
    if not training.rows:
        reasons = cohort.rows(
            """SELECT why, count(*) AS n FROM (SELECT unnest(ineligible) AS why FROM judged)
               GROUP BY why ORDER BY n DESC, why"""
        )
        listed = some([f"{row['why']} {row['n']:,}" for row in reasons])
        advice = "Check that outcomes arrive, and that the target's train_on lists the kind of their source."
        return Finding("block", f"No label is eligible. The reasons: {listed}. {advice}", {"eligible": 0})
    found = cohort.one(
        """SELECT count(DISTINCT (value, value_text)) AS kinds, min(left(reading.value::VARCHAR, 80)) AS value
           FROM training WHERE kept"""
    )
    figures = {"eligible": training.rows, "values": found["kinds"]}
    if found["kinds"] > 1:
        return Finding("pass", f"{training.rows:,} labels are eligible, with {found['kinds']:,} values.", figures)
    advice = "Check that the other values are reported and mapped, or take a longer period."
    return Finding(
        "block", f"Every eligible label ({training.rows:,}) has the value {found['value']}. {advice}", figures
    )


def selective_observation(training: TrainingSet) -> Finding:
    least = training.limits.min_observed
    found = training.cohort.one(
        """SELECT coalesce(sum(labels), 0) AS labels, coalesce(sum(kept), 0) AS kept, count(drawn) AS drawn_cases,
               coalesce(fsum(weight), 0) AS weight, coalesce(fsum(drawn * (drawn - drawn_rows)), 0) AS variance
           FROM (SELECT count(*) AS labels, count(*) FILTER (kept) AS kept, sum(draw_weight) FILTER (kept) AS weight,
                     sum(draw_weight) FILTER (kept AND draw_weight > 1) AS drawn,
                     count(*) FILTER (kept AND draw_weight > 1) AS drawn_rows
                 FROM training WHERE mature AND NOT blocked GROUP BY case_id)"""
    )
    labels, kept = found["labels"], found["kept"]
    if not labels:
        return Finding("not_applicable", "No label is both mature and uncensored.")
    independent = " and independent" if training.alone else ""
    detail = f"{out_of(kept, labels, 'mature, uncensored labels')} are eligible{independent}."
    total = Total(kept, 0)
    if found["drawn_cases"] >= FEW_CASES:
        total = Total(found["weight"], found["variance"])
        detail += f" With each drawn label counting for its weight, they stand for about {round(total.value):,}."
    elif found["drawn_cases"] and not total.reaches(least * labels):
        detail += f" Under {FEW_CASES} cases were drawn at random, which is too few to stand for the rest."
    figures = {"labels": labels, "eligible": kept, "stand_for": total.value}
    if total.reaches(least * labels):
        return Finding("pass", detail, figures)
    advice = (
        "They may be unlike the rest: find why outcomes are missing, or have a random sample reviewed "
        "(`sidecar sample`). A review stands for others only if it has a sample_probability."
    )
    return Finding("block", f"{detail} min_observed is {least:g}. {advice}", figures)


def heavy_censoring(training: TrainingSet) -> Finding:
    most, bands = training.limits.max_censored, training.bands
    if not bands:
        return Finding("pass", "No label is censored.")
    mature = training.cohort.one("SELECT count(*) AS n FROM training WHERE mature")["n"]
    censored, bare = sum(band.censored for band in bands), [band for band in bands if not band.covered_by]
    unseen = sum(band.censored for band in bare)
    detail = f"{out_of(censored, mature, 'mature labels')} are censored."
    figures = {"censored": censored, "mature": mature, "bands": [band._asdict() for band in bands]}
    claim = f"Nothing stands for {counted(unseen, 'censored decision')}. " if bare else ""
    if any(band.covered_by == "exploration" for band in bands):
        claim += "Explored labels stand for censored ones only if the logged propensities are true."
    # A band with a handful of decisions has no random label by chance, however well the rest are covered.
    faulty = [band for band in bare if band.censored >= FEW_CASES or len(bare) == len(bands)]
    if not faulty:
        return Finding(
            "pass", f"{detail} Exploration or a drawn sample gives labels among them.", figures, claim.strip()
        )
    if censored / mature <= most:
        return Finding("pass", detail, figures, claim.strip())
    faults = [f"{one.name} ({one.censored:,} censored, {counted(one.random_labels, 'random label')})" for one in faulty]
    if training.cohort.sampling.unrepresented:
        detail += f" {training.cohort.sampling.notes()[-1]}"
    detail += (
        f" max_censored is {most:g}, and too few random labels stand for them in these score bands: {some(faults)}. "
        "A model would learn only of the cases that the old one let through. Give a revealing action to a random few "
        "in each band and log its propensity, or have a random sample reviewed (`sidecar sample`)."
    )
    return Finding("block", detail, figures)


def subgroup_without_exposure(training: TrainingSet) -> Finding:
    cohort, least = training.cohort, training.limits.min_group
    if not cohort.path.attributes:
        return Finding("not_applicable", "The path lists no attributes.")
    note = f" No label has the attribute {', '.join(absent)}." if (absent := absent_attributes(cohort)) else ""
    valued = "(FROM training WHERE judged AND has_value)"
    found = cohort.rows(
        f"""WITH subgroups AS (
                SELECT attribute, subgroup, count(*) AS decisions, count(DISTINCT case_id) AS cases
                FROM {in_subgroups("(FROM training WHERE mature)")} GROUP BY ALL HAVING count(*) >= $least
            ), actions AS (
                SELECT action, count(*) AS all_labels, fsum(weight) AS all_weight FROM {valued}
                WHERE action IS NOT NULL GROUP BY action HAVING count(*) >= $least
            ), seen AS (
                SELECT attribute, subgroup, action, count(*) AS n, count(DISTINCT case_id) AS n_cases, fsum(weight) AS w
                FROM {in_subgroups(valued)} GROUP BY ALL)
            SELECT attribute, subgroup, action, decisions, cases, coalesce(n, 0) AS labels,
                coalesce(n_cases, 0) AS labelled_cases, all_labels - labels AS others,
                (SELECT count(*) FROM training WHERE mature) - decisions AS other_decisions,
                if(labelled_cases >= {FEW_CASES}, w * others / (all_weight - w), labels) AS weighted
            FROM subgroups CROSS JOIN actions LEFT JOIN seen USING (attribute, subgroup, action)
            ORDER BY decisions * others DESC, attribute, subgroup, action""",
        {"least": least},
    )
    if not found:
        detail = f"It takes a subgroup with min_group ({least:,}) decisions, and an action with as many valued labels."
        return Finding("not_applicable", detail + note)
    unseen = []
    for row in found:
        weighted, rate = row.pop("weighted"), row["others"] and row["others"] / row["other_decisions"]
        rare = rate and weighted / row["decisions"] < _LEAST_RELATIVE_RATE * rate
        if rare and too_few(row["labelled_cases"], row["cases"], rate, len(found)):
            unseen.append(row)
    if not unseen:
        return Finding("pass", f"No subgroup clearly lacks valued labels under a common action.{note}")
    faults = [
        f"{row['attribute']} = {row['subgroup']} has {counted(row['labels'], 'valued label')} under {row['action']} in "
        f"{counted(row['decisions'], 'decision')} ({counted(row['cases'], 'case')}), where others have "
        f"{row['others']:,} in {row['other_decisions']:,}"
        for row in unseen
    ]
    advice = "A model would learn next to nothing of that action there: give it to a random few, and observe them."
    return Finding("block", f"{some(faults)}. {advice}{note}", {"subgroups": unseen[:MOST_FIGURES]})
