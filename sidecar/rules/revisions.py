"""Derives a decision's labels, writes what has changed, and sets its next deadline."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from sidecar.rules import consent, forgetting, gap_entries, orphans, oversize, ticks
from sidecar.rules.codes import ObservationState, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import DecisionState, LastRevision
from sidecar.rules.label_builder import Gaps, LabelBuilder
from sidecar.rules.ledger import LABELS, TRAINING, LabelContent, label_json, to_json
from sidecar.rules.parts import FLAG_OF, PartFlags
from sidecar.rules.records import StoredRecord
from sidecar.rules.rulebook import PathRules

_IMMATURE = ObservationState.IMMATURE  # Every revision needs it, and looking a member up on its enum is slow.


def revise(context: Context, path: PathRules, decision_id: str, state: DecisionState, not_before: int) -> None:
    """Derive the decision's labels, write those that have changed, and forget the decision if it is due.

    What is written is dated with the decision's last change, or with `not_before` if that is later.
    """
    changed = state.changed or ticks.BEGINNING
    tick = changed if changed > not_before else not_before
    wake = _review_records(context, path, decision_id, state, tick)
    if state.loaded and state.loaded > context.tick:  # The rest of its load has yet to be applied.
        wake = min(wake, state.loaded)
    elif state.membership:
        builder = LabelBuilder(context, path, decision_id, state)
        deferred = _write_labels(context, path, state, builder, tick, changed > context.tick)
        if builder.awaited != state.awaited_parts or (builder.linked | builder.missing) & ~state.counted_flags:
            _count_parts(context, path, state, builder, deferred)
        state.waits = tuple(builder.waits)
        due = ticks.passed(builder.deadline) if builder.deadline else ticks.NEVER
        if deferred:
            due = min(due, max(changed, builder.overdue))
        elif not builder.deadline and (due := _forget_at(context, path, decision_id, state)) <= context.tick:
            forgetting.forget(context, path, decision_id, state)
            wake = due = _review_records(context, path, decision_id, state, tick)
        wake = due if due < wake else wake
    state.wake = 0 if wake == ticks.NEVER else wake


def awaits_first_action(path: PathRules, state: DecisionState) -> bool:
    """Whether a decision that is ahead of the clock has its decision record, and can write nothing without an action.

    Revision 1 waits for every required part. If the action is overdue, its gap waits for the clock.
    """
    if state.actions or state.decision is None or "action" not in path.requires:
        return False
    return not (state.labels and any(last.revision for last in state.labels))


def _forget_at(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> int:
    due = forgetting.due(path, state)
    if due <= context.tick and context.kept_until:
        return max(due, context.kept_until(path.name, decision_id))
    return due


def _review_records(context: Context, path: PathRules, decision_id: str, state: DecisionState, tick: int) -> int:
    """Update the entries of the records that may be orphans. Return the tick of the next deadline among them."""
    stored_records: list[Any]
    to_review: list[tuple[list[Any], StoredRecord[Any], Reason | None]] = []
    wake = ticks.NEVER
    if state.membership is None:
        for stored_records in (state.recommendations, state.actions, state.outcomes):
            # An outcome that was an orphan while its decision existed keeps its reason after that is forgotten.
            for stored in stored_records:
                to_review.append((stored_records, stored, stored.reason or stored.dismissed or Reason.NO_DECISION))
        if state.unusable:
            wake = orphans.expire(context, path, state.unusable)
    else:
        for stored_records in (state.recommendations, state.actions):
            for stored in stored_records:
                if stored.due:
                    to_review.append((stored_records, stored, None))
                elif stored.raw is not None:
                    stored.raw = None
        for outcome in state.outcomes:
            why = _why_orphaned(
                outcome, state.membership.decision_time - path.clock_skew, path.window_versions[state.window_version]
            )
            if why or outcome.due or outcome.uncounted or outcome.raw or outcome.corrections:
                to_review.append((state.outcomes, outcome, why))
    for correction in state.unmatched_corrections:
        to_review.append((state.unmatched_corrections, correction, Reason.UNKNOWN_CORRECTION))
    for holder, one, why in to_review:
        if why:
            wake = min(wake, _withdraw(context, path, decision_id, state, one, tick))
        stays = why is not None and state.membership is not None and why != Reason.UNKNOWN_TARGET
        if not orphans.review(context, path, decision_id, one, why, tick, stays=stays):
            holder.remove(one)
        elif why:
            wake = min(wake, one.due)
    return wake


def _withdraw(
    context: Context, path: PathRules, decision_id: str, state: DecisionState, stored: StoredRecord[Any], tick: int
) -> int:
    """Withdraw consent for an orphan that withholds it. Return the tick to wait for first, or `NEVER`."""
    for one in (stored, *stored.corrections):
        if consent.withholds(one.record) and not one.withdrawn:
            # Its decision may still arrive, until the clock reaches the record.
            if (reached := max(ticks.reached(one.recorded), one.loaded or ticks.BEGINNING)) > context.tick:
                return reached
            one.withdrawn = True
            consent.note_withdrawal(context, path.name, decision_id, one.record, ticks.time_of(tick))
            if state.membership is None:
                consent.retract(context, path, decision_id, one.record)
    return ticks.NEVER


def _why_orphaned(stored: StoredRecord[Any], earliest: datetime, targets: dict[str, Any]) -> Reason | None:
    if stored.record.event_time < earliest:
        return Reason.OUTCOME_BEFORE_DECISION
    return None if stored.record.target in targets else Reason.UNKNOWN_TARGET


def _write_labels(
    context: Context, path: PathRules, state: DecisionState, builder: LabelBuilder, tick: int, ahead: bool
) -> bool:
    """Write the labels that have changed, and return whether any was deferred until the clock moves on.

    A record may be read `ahead` of the clock, before others that were recorded earlier, such as the policy that it
    names or the outcomes of its case. A revision that is mature or has a gap must wait for those.
    """
    windows, deferred = path.window_versions[state.window_version], False
    if not state.labels:
        state.labels = [LastRevision() for _ in windows]
    gaps_by_label: list[Gaps] = []
    for at, name in enumerate(windows):
        last, window_end = state.labels[at], builder.decision_time + windows[name]
        if last.eligible and not last.withheld and context.facts.is_held(path.name, name, builder.decision_time):
            # This needs no label, so it does not wait for one that is deferred.
            context.outputs.append((TRAINING, to_json((path.name, builder.decision_id, name)), None))
            last.withheld = True
        mature = builder.is_mature(name, window_end)
        evidence = builder.evidence(name, window_end)
        gaps_by_label.append(gaps := builder.gaps_of(name, evidence))
        if ahead and (mature or gaps):
            deferred = True
        elif last.revision or not builder.awaited or gaps:
            label = builder.label(name, window_end, mature, evidence, gaps)
            if builder.overdue and Reason.FEED_OUTAGE in gaps:
                deferred = True
                continue
            if not oversize.can_be_written(content := to_json(label)):
                gaps[Reason.TOO_LARGE] = None
                content = to_json(label := oversize.without_evidence(label))
            _write(context, path, label, content, windows[name], last, tick)
            if (label.overridden or not state.action_counted) and not state.loaded:
                _count_label(context, path, state, label, builder)
    if (any(gaps_by_label) or state.gaps) and not deferred:
        gap_entries.update(context, path.name, state, builder, gaps_by_label, tick)
    return deferred


def _write(
    context: Context,
    path: PathRules,
    label: LabelContent,
    content: bytes,
    window: timedelta,
    last: LastRevision,
    tick: int,
) -> None:
    """Write a revision if the label's content has changed, and add the label to training or retract it."""
    digest = xxh3_64_intdigest(content)
    if digest == last.digest:
        if last.withheld and not context.facts.is_held(path.name, label.target, label.decision_time):
            value = label_json(content, last.revision, ticks.time_of(last.written), _rules(path, label, window))
            context.write(TRAINING, to_json((label.path, label.decision_id, label.target)), value)
            last.withheld = False
        return
    packed_state = LastRevision.pack_state(label.observation_state, label.traceable)
    if packed_state != last.packed_state or not last.revision:
        context.levels[_labels_gauge(label, label.observation_state, label.traceable)] += 1
        if last.revision:
            context.levels[_labels_gauge(label, last.observation_state, last.traceable)] -= 1
        last.packed_state = packed_state
    last.revision += 1
    last.digest = digest
    key = to_json((label.path, label.decision_id, label.target))
    value = label_json(content, last.revision, ticks.time_of(tick), _rules(path, label, window))
    context.outputs.append((LABELS, key, value))
    context.output_bytes += len(value)
    if label.eligible or last.eligible:
        held = label.eligible and context.facts.is_held(path.name, label.target, label.decision_time)
        if not held or (last.eligible and not last.withheld):
            context.outputs.append((TRAINING, key, value if label.eligible and not held else None))
        last.eligible, last.withheld = label.eligible, held
    if label.observation_state is _IMMATURE:
        last.matured = last.revised = None
    elif last.matured is not None:
        last.revised = tick
    else:
        last.matured, last.revised = tick, None
        if not last.maturity_counted:
            last.maturity_counted = True
            context.counts["labels_matured", path.name, label.target, label.observation_state] += 1


def _rules(path: PathRules, label: LabelContent, window: timedelta) -> str:
    return path.digest if path.window_versions[-1].get(label.target) == window else _with_window(path.digest, window)


def _labels_gauge(label: LabelContent, observation_state: ObservationState, traceable: bool) -> tuple[str, ...]:
    return "labels", label.path, label.target, observation_state, "traceable" if traceable else "untraceable"


@lru_cache(maxsize=256)
def _with_window(rules: str, window: timedelta) -> str:
    """The `rules` digest of a label whose decision keeps a window that the settings no longer have."""
    return xxh3_64_hexdigest(to_json((rules, window)))


def _count_label(
    context: Context, path: PathRules, state: DecisionState, label: LabelContent, builder: LabelBuilder
) -> None:
    if label.overridden and not state.override_counted:
        state.mark_override_counted()
        context.counts["overrides", path.name] += 1
    if not state.action_counted and not builder.awaited and label.action is not None:
        state.mark_action_counted()
        version = label.policy.version if label.policy else "none"
        for name in path.attributes or ("none",):
            value = label.attributes.get(name, "none")
            group = value if isinstance(value, str) else to_json(value).decode()
            context.counts["actions", path.name, version, name, group, label.action] += 1


def _count_parts(
    context: Context, path: PathRules, state: DecisionState, builder: LabelBuilder, deferred: bool
) -> None:
    """Count each part once, when it links or becomes a gap, and update the gauge of awaited parts."""
    settled = (builder.linked if deferred else builder.linked | builder.missing) & ~state.counted_flags
    toggled = builder.awaited ^ state.awaited_parts
    counters, gauges = _part_metrics(path.name, settled, builder.linked, toggled, builder.awaited)
    for counter in () if state.loaded else counters:
        context.counts[counter] += 1
    for gauge, change in gauges:
        context.levels[gauge] += change
    state.counted_flags |= settled
    state.awaited_parts = builder.awaited


@lru_cache(maxsize=4096)
def _part_metrics(
    path: str, settled: PartFlags, linked: PartFlags, toggled: PartFlags, awaited: PartFlags
) -> tuple[list[tuple[str, ...]], list[tuple[tuple[str, ...], int]]]:
    bits = FLAG_OF.items()
    return (
        [("parts", path, part, "linked" if linked & bit else "missing") for part, bit in bits if settled & bit],
        [(("awaiting", path, part), 1 if awaited & bit else -1) for part, bit in bits if toggled & bit],
    )
