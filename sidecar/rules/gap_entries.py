"""Keeps one quarantine entry open for each gap of a decision, saying what would settle it."""

from xxhash import xxh3_64_intdigest

from sidecar.rules import quarantine, ticks
from sidecar.rules.advice import Advice
from sidecar.rules.codes import EntryStatus
from sidecar.rules.context import Context
from sidecar.rules.entities import DecisionState
from sidecar.rules.label_builder import Gaps, LabelBuilder, defining_record


def update(
    context: Context, path: str, state: DecisionState, builder: LabelBuilder, gaps_by_label: list[Gaps], tick: int
) -> None:
    first, time = defining_record(state), ticks.time_of(tick)
    assert first
    ids, gaps = quarantine.Ids(builder.decision_id, builder.case_id), {gap for one in gaps_by_label for gap in one}
    for gap in sorted(gaps.union(state.gaps)):
        advice = _combined([advice for one in gaps_by_label if (advice := one.get(gap))])
        advice_digest = xxh3_64_intdigest(advice.detail.encode()) if advice else None
        changed = (gap in gaps) != (gap in state.gaps)
        if gap not in state.dismissed_gaps and (changed or advice_digest != state.advice.get(gap)):
            status = EntryStatus.OPEN if gap in gaps else EntryStatus.RESOLVED
            entry = quarantine.gap_entry(context, path, ids, first, gap, advice, status, time)
            if changed:
                quarantine.write(context, entry, is_loaded=bool(state.loaded) or tick in context.loads)
            else:
                quarantine.rewrite(context, entry)
        if advice_digest is None:
            state.advice.pop(gap, None)
        else:
            state.advice[gap] = advice_digest
    state.gaps = sorted(gaps)
    state.dismissed_gaps = [gap for gap in state.dismissed_gaps if gap in gaps]


def _combined(for_targets: list[Advice]) -> Advice | None:
    """Merge the advice of several targets that have the same gap, since a decision has one entry for each gap."""
    if len(distinct := list(dict.fromkeys(for_targets))) <= 1:
        return distinct[0] if distinct else None
    first, detail = distinct[0], " ".join(advice.detail for advice in distinct)
    if all((one.source, one.since, one.until) == (first.source, first.since, first.until) for one in distinct):
        return Advice(detail, None, first.source, first.since, first.until)
    return Advice(detail)
