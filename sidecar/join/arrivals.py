"""Takes each input record to where it belongs: a decision, a case, a shared fact, or the quarantine."""

from datetime import timedelta

import msgspec

from sidecar.join.entities import Entities
from sidecar.join.facts import SharedFacts
from sidecar.join.state import State
from sidecar.rules import admission, consent, decisions, quarantine, resolutions, ticks
from sidecar.rules.codes import Reason, Repeat
from sidecar.rules.entities import CASE, DECISION, DeclarationState, DrawState, declaration_key, names_in
from sidecar.rules.identity import Result, count
from sidecar.rules.label_builder import defining_record
from sidecar.rules.ledger import JournalEntry, QuarantineEntry
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import (
    ON_EVERY_PARTITION,
    TYPE_NAMES,
    Action,
    Decision,
    Draw,
    Erasure,
    Heartbeat,
    Hold,
    Outage,
    Outcome,
    Policy,
    Recommendation,
    Release,
    Resolution,
    Restoration,
    Retraction,
    content_of,
    digest,
)

_REFUSALS_REMEMBERED = timedelta(days=30)
_STORED = frozenset([Recommendation, Decision, Action, Outcome])
"""The records that a decision or case stores."""


class Arrivals:
    def __init__(self, state: State, facts: SharedFacts, entities: Entities, *, reports_policies: bool) -> None:
        """Every partition receives each policy and hold. Only the one that `reports_policies` quarantines a bad one."""
        self._state, self._facts, self._entities, self._reports_policies = state, facts, entities, reports_policies
        self._context = facts.context

    def apply(self, key: bytes, arrival: Arrival, tick: int) -> None:
        """Apply a well-formed record at `tick`."""
        context, record = self._context, arrival.record
        refusal = admission.objection(context.rules, arrival)
        if arrival.repeats and self._is_forgotten(key):
            if arrival.repeats is Repeat.RECORD:
                return count(context, record, Result.DUPLICATE)
            refusal = refusal or admission.forgotten(arrival)
        if refusal:
            is_ours = self._reports_policies or type(record) not in ON_EVERY_PARTITION
            if is_ours and self.refuse(key, refusal, tick):
                self._withdraw_if_late(key, arrival, refusal, tick)
        elif type(record) in _STORED:
            self._store(key, arrival, tick)
        elif type(record) is Resolution:
            self._resolve(key, record, tick)
        elif type(record) is Policy:
            self._facts.publish(key, arrival, record)
        elif type(record) is Heartbeat or type(record) is Outage:
            self._facts.feeds.receive(context.rules.paths[arrival.path], arrival, record, tick)
        elif type(record) is Erasure:
            self._erase(key, tick)
            count(context, record, Result.ACCEPTED)
        elif type(record) is Hold or type(record) is Release:
            self._facts.holds.enqueue(key, record, tick)
        elif type(record) is Retraction:
            self._facts.holds.retract(key, record)
        elif type(record) is Restoration:
            self._facts.holds.restore(key, record, tick)
        elif type(record) is Draw:
            self._note_draw(key, arrival, record, tick)

    def refuse(self, key: bytes, refusal: Refusal, tick: int) -> bool:
        """Quarantine a record, and note it on its decision or case. Return False if it is dropped instead."""
        context, has_holder = self._context, self._has_holder(key)
        if has_holder and self._is_erased(key, refusal.case_id):
            if not refusal.is_notice:
                context.count_record(refusal.record_type or "unknown", "erased")
            return False
        if refusal.loaded and self._was_refused_before(refusal):
            if not refusal.is_notice:
                context.count_record(refusal.record_type or "unknown", "quarantined")
            return False
        if not refusal.is_notice:
            quarantine.refuse(context, refusal)
        if has_holder and (unusable := quarantine.unusable(context, refusal)):
            if key[0] == DECISION:
                decisions.note_unusable(self._entities.decision(key, tick), unusable)
            else:
                self._entities.case(key, tick).note_unusable(unusable)
                self._entities.close_case(key)
        return True

    def _was_refused_before(self, refusal: Refusal) -> bool:
        """Whether an earlier load had the same row. It is remembered no longer than its decision or case would."""
        context = self._context
        key = declaration_key("", digest((quarantine.refusal_id(context, refusal), refusal.reason)))
        if self._state.read(key):
            return True
        if not refusal.is_notice:
            path = context.rules.paths.get(refusal.path or "")
            length = min(_REFUSALS_REMEMBERED, (path and path.late_after) or _REFUSALS_REMEMBERED)
            known = self._state.change(key, DeclarationState)
            known.wake = refusal.loaded + ticks.span(length)
            self._state.changed(key, known)
        return False

    def _is_forgotten(self, key: bytes) -> bool:
        """For a decision that is known to have labels."""
        state = self._state.read(key)
        return state is None or not (state.erased or defining_record(state))

    def _store(self, key: bytes, arrival: Arrival, tick: int) -> None:
        """Store a record in its decision or case, unless that has been erased."""
        context, record, path = self._context, arrival.record, self._context.rules.paths[arrival.path]
        if arrival.decision_id is not None:
            state = self._entities.decision(key, tick, type(record) is Action)
            result = None if state.erased else decisions.receive(context, path, arrival.decision_id, state, arrival)
        else:
            assert type(record) is Outcome
            case = self._entities.case(key, tick)
            result = None if self._state.read(key).erased else case.receive(arrival, record)
            self._entities.close_case(key)
        if result is None:
            context.count_record(TYPE_NAMES[type(record)], "erased")
        if type(record) is Outcome and result is not Result.REFUSED:
            # A duplicate still counts as a report, since it may be the copy that was recorded first. The exception
            # is one dated after its recorded time, where each later copy would extend the source's coverage.
            is_past = record.event_time <= arrival.recorded
            if (is_past or result is not Result.DUPLICATE) and (
                arrival.covers or not path.reads_silence(path.source_name(record.source))
            ):
                up_to = record.event_time if is_past else arrival.recorded
                self._facts.feeds.note_report(path, record.source, up_to, tick)

    def _erase(self, key: bytes, tick: int) -> None:
        if key[0] == DECISION:
            self._entities.erase_decision(key, tick)
        else:
            self._entities.case(key, tick).erase()
            self._entities.close_case(key)

    def _note_draw(self, key: bytes, arrival: Arrival, draw: Draw, tick: int) -> None:
        """Write a draw to the journal, once. Draws are few, so the state remembers each for ever."""
        context, known, seen = self._context, self._state.change(key, DrawState), digest(content_of(draw))
        if known.digest not in (None, seen):
            detail = "A different draw has this event_id, and that one stands: draw again."
            return quarantine.refuse(context, admission.refusal(arrival, Reason.INVALID, detail))
        count(context, draw, Result.ACCEPTED if known.digest is None else Result.DUPLICATE)
        if known.digest is None:
            known.digest = seen
            entry = JournalEntry(
                type="draw",
                event_time=draw.event_time,
                recorded_time=ticks.time_of(tick),
                path=arrival.path,
                target=draw.target,
                source=draw.source,
                event_id=draw.event_id,
                definition=draw.definition,
            )
            context.journal(entry, arrival.path, draw.event_id)

    def _resolve(self, key: bytes, resolution: Resolution, tick: int) -> None:
        entry, is_open = msgspec.convert(resolution.entry, QuarantineEntry), True
        if self._has_holder(key) and key[0] == DECISION:
            # Derive the open decision first, so that its entries are up to date when the resolution is applied.
            self._entities.finish()
            is_open = resolutions.settle_at_decision(self._entities.decision(key, tick), entry)
        elif self._has_holder(key):
            is_open = self._entities.case(key, tick).resolve(entry)
            self._entities.close_case(key)
        if is_open:
            resolutions.close(self._context, entry, resolution, tick)
        count(self._context, resolution, Result.ACCEPTED if is_open else Result.DUPLICATE)

    def _withdraw_if_late(self, key: bytes, arrival: Arrival, refusal: Refusal, tick: int) -> None:
        """Honour `consent: false` on a record that is `too_late`, although the record changes nothing else."""
        if refusal.reason == Reason.TOO_LATE and arrival.decision_id and consent.withholds(record := arrival.record):
            context = self._context
            consent.note_withdrawal(context, arrival.path, arrival.decision_id, record, ticks.time_of(tick))
            if first := defining_record(self._entities.decision(key, tick)):
                first.withdrawn = True
            else:
                consent.retract(context, context.rules.paths[arrival.path], arrival.decision_id, record)

    def _has_holder(self, key: bytes) -> bool:
        """Whether the key is that of a decision or case on a path that the rules know."""
        return bool(key) and key[0] in (DECISION, CASE) and names_in(key)[0] in self._context.rules.paths

    def _is_erased(self, key: bytes, case_id: str | None) -> bool:
        """Whether the record's decision or case is erased. A decision that exists overrides the case id given."""
        state = self._state.read(key)
        if state and (state.erased or (key[0] == DECISION and defining_record(state))):
            return bool(state.erased)
        return case_id is not None and self._facts.is_erased(names_in(key)[0], case_id)
