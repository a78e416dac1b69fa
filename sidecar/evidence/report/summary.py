"""The few sentences about an audit that stand beside the verdict."""

from collections.abc import Iterator

from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.run import Audit
from sidecar.evidence.audit.tables import VERDICTS, Table, measure_name, short

PLAINLY = {
    "action_path_incomplete": "Too many labels have a gap, or too many outcomes reached no label.",
    "label_window_open": "Some outcomes have not had time to arrive.",
    "policy_not_reconstructable": "A policy that was used is not on record.",
    "subgroup_without_exposure": "Nothing was learned about a group under some action.",
    "gain_not_independent": "The new model's gain is not confirmed independently.",
    "selective_observation": "Too few outcomes were observed.",
    "outcome_feed_silent": "A feed of outcomes went quiet.",
    "revision_pending": "The rules have changed, and some labels still follow the old ones.",
    "wrong_value_type": "Some values are not of the target's type.",
}
"""What it means when a check of the gate blocks."""

_HEADLINE_MEASURES = ("positive_rate", "fpr", "fnr")
_BY_SEVERITY = list(VERDICTS)


def headlines(audit: Audit) -> Iterator[str]:
    """The widest clear gap in who is chosen, and in each kind of error."""
    gaps = [*audit.notions["benchmark_test"].gaps, *audit.notions["equalized_odds"].gaps]
    by = f"By {', '.join(audit.by)}"
    if all(gap.verdict == "too_few" for gap in gaps):
        yield f"{by}: there are not two groups large enough to compare."
        return
    reported = []
    for measure in _HEADLINE_MEASURES:
        if clear := [gap for gap in gaps if gap.measure == measure and gap.verdict in _BY_SEVERITY[:2]]:
            gap = max(clear, key=lambda one: (one.verdict == "gap", abs(one.gap.value or 0)))
            what = (
                f"share given {short(' or '.join(audit.positive_actions))}"
                if measure == _HEADLINE_MEASURES[0]
                else None
            )
            reported.append(
                f"{by}: the {what or measure_name(measure)} is {gap.figure.value:.1%} for {short(name_of(gap.group))}, "
                f"and {gap.reference.value:.1%} for {short(name_of(audit.reference or {}))}."
                + ("" if gap.verdict == "gap" else " Missing labels could close it.")
            )
    if reported:
        yield from reported
    elif any(gap.verdict == "cannot_tell" for gap in gaps) or not audit.notions["equalized_odds"].gaps:
        yield f"{by}: no clear gap in who is chosen. Too many labels lack a value to say who bears the errors."
    else:
        yield f"{by}: no clear gap in who is chosen, or in the error rates."
    if proxies := audit.notions["process_fairness"].details.get("proxies"):
        others = f" So do {len(proxies) - 1:,} more." if len(proxies) > 1 else ""
        yield f"{by}: the model reads the feature {short(proxies[0])}, which reveals the group.{others}"


def scoreboard(audit: Audit) -> Table:
    """Each notion with the gravest verdict among its comparisons."""
    rows = []
    for name, notion in audit.notions.items():
        verdicts = [gap.verdict for gap in notion.gaps]
        flagged = [kind for kind in ("unresolved_paths", "protected") if notion.details.get(kind)]
        if verdicts:
            gravest = min(verdicts, key=_BY_SEVERITY.index)
            row = [VERDICTS[gravest], f"{verdicts.count(gravest)} of {len(verdicts)}"]
        else:
            row = ["not measured" if notion.needs else "nothing to compare", "-"]
        also = {"unresolved_paths": "an unresolved path", "protected": "a protected feature"}
        rows.append([measure_name(name), *row, ", ".join(also[kind] for kind in flagged)])
    return Table(["notion", "gravest verdict", "comparisons", "also found"], rows)
