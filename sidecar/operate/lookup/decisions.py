"""Explains one open decision from a snapshot of its partition."""

from datetime import datetime

from msgspec.structs import replace

from sidecar.operate.decision_records import first_seen, records_in, records_on
from sidecar.operate.explain import sentences
from sidecar.operate.explain.timeline import timeline
from sidecar.operate.holds.listing import Held
from sidecar.operate.lookup import entries
from sidecar.operate.lookup.answers import ExplainedLabel, OpenDecision
from sidecar.operate.lookup.deriving import as_written, derive, facts_of
from sidecar.operate.lookup.readers import Snapshot
from sidecar.rules import ticks
from sidecar.rules.codes import EntryStatus, Holder, ObservationState
from sidecar.rules.entities import DecisionState, feed_key, holds_key, names_in
from sidecar.rules.ledger import Label
from sidecar.rules.rulebook import PathRules


def shared_keys(path: PathRules) -> list[bytes]:
    """What any decision of the path may need from its partition."""
    return [*(feed_key(path.name, one) for one in path.sources), *(holds_key(path.name, one) for one in path.targets)]


def explain_open(snapshot: Snapshot, key: bytes, state: DecisionState, topic_prefix: str) -> OpenDecision:
    """The snapshot must have the `shared_keys`. Raise `NotRead` if it lacks another key that is needed."""
    assert state.membership
    name, decision_id = names_in(key)
    path, facts = snapshot.rules.paths[name], facts_of(snapshot, topic_prefix)
    clock = ticks.time_of(snapshot.tick - 1) if snapshot.tick > ticks.BEGINNING + 1 else None
    derived = derive(snapshot, key, state, topic_prefix)
    lasts = zip(path.window_versions[state.window_version], state.labels, strict=False)
    written = {target: last for target, last in lasts if last.revision}
    labels = [derived.labels[target] for target in sorted(derived.labels)]
    being_revised = sorted(written.keys() - derived.labels.keys())
    gap_entries = {
        gap: replace(entry, status=EntryStatus.RESOLVED) if gap in state.dismissed_gaps else entry
        for gap, entry in derived.gap_entries.items()
    }
    explained = []
    for label in labels:
        holds = _holds(snapshot, label)
        why = (
            sentences.why(path, label, gap_entries) + sentences.other_settings(path, label) + sentences.kept_out(holds)
        )
        explained.append(ExplainedLabel(why, as_written(label, written[label.target], state, path), holds))

    records = records_on(labels) if labels else records_in(state)
    waits = [] if written else sentences.waits_for_a_revision(path, state)
    immature = [label for label in labels if label.observation_state == ObservationState.IMMATURE]
    if immature and (seen := first_seen(records)):
        heard: dict[str, datetime] = {one: time for one in path.sources if (time := facts.heard(name, one))}
        waits = sentences.waits_to_mature(path, immature, seen, clock or facts.context.clock, heard, "report")
    cause = "the clock to reach its latest change" if state.version == path.version else "the new settings to reach it"
    waits += [f"{target}: {cause}" for target in being_revised]

    open_entries = [
        *entries.of_gaps(facts.context, name, decision_id, state, derived.gap_entries),
        *entries.of_records(facts.context, name, decision_id, state),
    ]
    events, case_id = timeline(records, [], []), state.membership.case_id
    return OpenDecision(name, decision_id, case_id, clock, events, explained, being_revised, waits, open_entries)


def _holds(snapshot: Snapshot, label: Label) -> list[Held]:
    """An operator's reason is left out. It may name an erased id, and only the ledger has the list of those."""
    holds = snapshot.entity(holds_key(label.path, label.target))
    return [
        Held.of(label.path, label.target, period if period.by == Holder.GATE else replace(period, reason=""))
        for period in (holds.periods if holds else ())
        if period.has(label.decision_time)
    ]
