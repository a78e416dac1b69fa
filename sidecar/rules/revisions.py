"""Derives a decision's labels, writes what has changed, and sets its next deadline."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from sidecar.rules import consent, forgetting, gap_entries, orphans, oversize, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import DecisionState, Written
from sidecar.rules.label_builder import Gaps, LabelBuilder
from sidecar.rules.ledger import LABELS, PARTS, STATES, TRAINING, LabelContent, label_json, to_json
from sidecar.rules.records import StoredRecord
from sidecar.rules.rulebook import PathRules

_OVERRIDE_COUNTED, _ACTION_COUNTED = 16, 32
_STATE_NAMES = [(state, traceable) for state in STATES for traceable in ("traceable", "untraceable")]


def revise(context: Context, path: PathRules, decision_id: str, state: DecisionState, not_before: int) -> None:
    """What is written is dated with the decision's last change, or `not_before` if that is later."""
    changed = state.changed or ticks.BEGINNING
    tick = max(changed, not_before)
    wake = _place_records(context, path, decision_id, state, tick)
    if state.told:
        story = LabelBuilder(context, path, decision_id, state)
        held_back = _write_labels(context, path, state, story, tick, ahead=changed > context.tick)
        _count_parts(context, path, state, story, held_back)
        state.waits = tuple(story.waits)
        forget = ticks.NEVER if held_back or story.deadline else forgetting.due(path, state)
        if forget <= context.tick:
            forgetting.forget(context, path, decision_id, state)
            wake = _place_records(context, path, decision_id, state, tick)
        else:
            deadline = ticks.passed(story.deadline) if story.deadline else ticks.NEVER
            wake = min(wake, forget, deadline, max(changed, story.overdue) if held_back else ticks.NEVER)
    state.wake = 0 if wake == ticks.NEVER else wake


def _place_records(context: Context, path: PathRules, decision_id: str, state: DecisionState, tick: int) -> int:
    """Review the records that may belong to nothing. Return the tick at which one next needs it."""
    helds: list[Any]
    doubtful: list[tuple[list[Any], StoredRecord[Any], str | None]] = []
    if state.told is None:
        for helds in (state.recommendations, state.actions, state.outcomes):
            # One that did not fit a decision now forgotten keeps its reason.
            doubtful += [(helds, held, held.reason or held.dismissed or "no_decision") for held in helds]
    else:
        for helds in (state.recommendations, state.actions):
            for held in helds:
                if held.due:
                    doubtful.append((helds, held, None))
                else:
                    held.raw = None
        for outcome in state.outcomes:
            why = _misfit(outcome, state.told[1] - path.clock_skew, path.window_versions[state.window_version])
            if why or outcome.due or outcome.uncounted or outcome.raw or outcome.corrections:
                doubtful.append((state.outcomes, outcome, why))
    for stray in state.unmatched_corrections:
        doubtful.append((state.unmatched_corrections, stray, "unknown_correction"))
    wake = orphans.expire(context, path, state.unusable) if state.unusable and state.told is None else ticks.NEVER
    for keeper, one, why in doubtful:
        if why:
            wake = min(wake, _withdraw(context, path, decision_id, state, one, tick))
        stays = state.told is not None and why != "unknown_target"
        if not orphans.review(context, path, decision_id, one, why, tick, stays=stays):
            keeper.remove(one)
        elif why:
            wake = min(wake, one.due)
    return wake


def _withdraw(
    context: Context, path: PathRules, decision_id: str, state: DecisionState, held: StoredRecord[Any], tick: int
) -> int:
    """Honour a record that withholds consent and is on no label. Return the tick to wait for first, if any."""
    for one in (held, *held.corrections):
        if consent.withholds(one.record) and not one.withdrawn:
            if (reached := ticks.reached(one.recorded)) > context.tick:  # Its decision may be on the way.
                return reached
            one.withdrawn = True
            consent.note_withdrawal(context, path.name, decision_id, one.record, ticks.time_of(tick))
            if state.told is None:
                consent.retract(context, path, decision_id, one.record)
    return ticks.NEVER


def _misfit(held: StoredRecord[Any], earliest: datetime, targets: dict[str, Any]) -> str | None:
    if held.record.event_time < earliest:
        return "outcome_before_decision"
    return None if held.record.target in targets else "unknown_target"


def _write_labels(
    context: Context, path: PathRules, state: DecisionState, story: LabelBuilder, tick: int, ahead: bool
) -> bool:
    """Say whether anything was held back until the clock moves on.

    A record may be read ahead of the clock, before others that were recorded earlier: the policy it names, the
    outcomes of its case. A revision that is mature or has a gap must not be derived from such a part of the truth.
    """
    windows, held_back = path.window_versions[state.window_version], False
    if not state.labels:
        state.labels = [Written() for _ in windows]
    of_labels: list[Gaps] = []
    for at, name in enumerate(windows):
        written, window_end = state.labels[at], story.decision_time + windows[name]
        mature = story.is_mature(name, window_end)
        evidence = story.evidence(name, window_end)
        of_labels.append(gaps := story.gaps_of(name, evidence))
        if ahead and (mature or gaps):
            held_back = True
        elif written.revision or not story.awaited or gaps:
            label = story.label(name, window_end, mature, evidence, gaps)
            if story.overdue and "feed_outage" in gaps:
                held_back = True
                continue
            if not oversize.can_be_written(content := to_json(label)):
                gaps["too_large"] = None
                content = to_json(label := oversize.without_evidence(label))
            _write(context, path, label, content, windows[name], written, tick)
            if label.overridden or not state.counted & _ACTION_COUNTED:
                _count_label(context, path, state, label, story)
    if (any(of_labels) or state.gaps) and not held_back:
        gap_entries.update(context, path.name, state, story, of_labels, tick)
    return held_back


def _write(
    context: Context,
    path: PathRules,
    label: LabelContent,
    content: bytes,
    window: timedelta,
    written: Written,
    tick: int,
) -> None:
    digest = xxh3_64_intdigest(content)
    if digest == written.digest:
        return
    state = 2 * STATES.index(label.observation_state) + (not label.traceable)
    if state != written.state or not written.revision:
        context.levels["labels", path.name, label.target, *_STATE_NAMES[state]] += 1
        if written.revision:
            context.levels["labels", path.name, label.target, *_STATE_NAMES[written.state]] -= 1
        written.state = state
    written.revision += 1
    written.digest = digest
    key = to_json((label.path, label.decision_id, label.target))
    rules = path.digest if path.window_versions[-1].get(label.target) == window else _with_window(path.digest, window)
    value = label_json(content, written.revision, ticks.time_of(tick), rules)
    context.outputs.append((LABELS, key, value))
    context.output_bytes += len(value)
    if label.eligible or written.eligible:
        context.outputs.append((TRAINING, key, value if label.eligible else None))
        written.eligible = label.eligible
    if label.observation_state == "immature":
        written.matured = None
    elif written.matured is None:
        written.matured = tick
        if not written.counted:
            written.counted = True
            context.counts["labels_matured", path.name, label.target, label.observation_state] += 1


@lru_cache(maxsize=256)
def _with_window(rules: str, window: timedelta) -> str:
    """The digest of a path's rules for a label that keeps a window which the settings no longer have."""
    return xxh3_64_hexdigest(to_json((rules, window)))


def _count_label(
    context: Context, path: PathRules, state: DecisionState, label: LabelContent, story: LabelBuilder
) -> None:
    if label.overridden and not state.counted & _OVERRIDE_COUNTED:
        state.counted |= _OVERRIDE_COUNTED
        context.counts["overrides", path.name] += 1
    if not state.counted & _ACTION_COUNTED and not story.awaited and label.action is not None:
        state.counted |= _ACTION_COUNTED
        version = label.policy.version if label.policy else "none"
        for name in path.attributes or ("none",):
            value = label.attributes.get(name, "none")
            group = value if isinstance(value, str) else to_json(value).decode()
            context.counts["actions", path.name, version, name, group, label.action] += 1


def _count_parts(context: Context, path: PathRules, state: DecisionState, story: LabelBuilder, held_back: bool) -> None:
    settled = (story.linked if held_back else story.linked | story.missing) & ~state.counted
    toggled = story.awaited ^ state.awaited
    if settled or toggled:
        counters, gauges = _part_metrics(path.name, settled, story.linked, toggled, story.awaited)
        for counter in counters:
            context.counts[counter] += 1
        for gauge, change in gauges:
            context.levels[gauge] += change
        state.counted |= settled
        state.awaited = story.awaited


@lru_cache(maxsize=4096)
def _part_metrics(
    path: str, settled: int, linked: int, toggled: int, awaited: int
) -> tuple[list[tuple[str, ...]], list[tuple[tuple[str, ...], int]]]:
    bits = [(part, 1 << index) for index, part in enumerate(PARTS)]
    return (
        [("parts", path, part, "linked" if linked & bit else "missing") for part, bit in bits if settled & bit],
        [(("awaiting", path, part), 1 if awaited & bit else -1) for part, bit in bits if toggled & bit],
    )
