"""One partition of the join: applies messages and the clock to the state, and collects what follows."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from sidecar.join.facts import SharedFacts
from sidecar.join.routing import Letter, decode_message, encode_message, key_of, partition_of
from sidecar.join.state import State
from sidecar.join.store import DEADLINES, Changes, Store
from sidecar.rules import admission, cases, decisions, forgetting, quarantine, ticks
from sidecar.rules.context import Counts
from sidecar.rules.entities import CaseState, DecisionState, names_in
from sidecar.rules.identity import Result, count
from sidecar.rules.ledger import Output, QuarantineEntry
from sidecar.rules.messages import Arrival, Hand, Heard, Join, Leave, Message, Refusal
from sidecar.rules.records import TYPE_NAMES, Erasure, Heartbeat, Outage, Outcome, Policy, Resolution
from sidecar.rules.revisions import revise
from sidecar.rules.rulebook import Path, Rulebook

_DECISION, _CASE = b"dc"
_BATCH_BYTES = 8 << 20


class Progress(Struct):
    """The part of an engine's state that is in no entity. Store it together with the changes."""

    tick: int = ticks.BEGINNING
    entries: int = 0
    levels: list[tuple[tuple[str, ...], float]] = []


class Batch(Struct):
    """Everything that followed from the work since the last batch. It is to take effect whole or not at all."""

    outputs: list[Output]
    letters: dict[int, list[Letter]]
    changes: Changes
    counts: Counts
    progress: Progress


class Engine:
    """Call `receive` and `advance` in any order, then `drain`, and store the batch before going on."""

    def __init__(
        self,
        rules: Rulebook,
        store: Store,
        progress: Progress | None = None,
        *,
        partition: int = 0,
        partitions: int = 1,
        topic_prefix: str = "",
        cache_bytes: int = 32 << 20,
    ) -> None:
        progress = progress or Progress()
        self.state = State(store, cache_bytes)
        self.state.entries = progress.entries
        self.facts = SharedFacts(self.state, rules, topic_prefix, speaks=partition == 0)
        self.context = self.facts.context
        self.context.move_clock(progress.tick)
        self.context.levels.update(progress.levels)
        self._partition, self._partitions = partition, partitions
        self._unsettled: dict[bytes, tuple[Path, str, DecisionState]] = {}
        self._outbox: defaultdict[int, list[Letter]] = defaultdict(list)

    def adopt(self, rules: Rulebook) -> None:
        """Apply other rules from now on. They must come from `Rulebook.after`."""
        self.settle()
        self.context.rules = rules
        self.facts.reconsider()

    def receive(self, messages: Sequence[Message], *, until_full: bool = False) -> int:
        """Apply messages, and return how many. With `until_full`, stop early once it is time to `drain`."""
        keys = list(map(key_of, messages))
        if len(keys) > 1:
            self.state.prefetch(filter(None, keys))
        for done, message in enumerate(messages):
            if until_full and self.context.label_bytes > _BATCH_BYTES:
                return done
            self._apply(keys[done], message)
        return len(messages)

    def receive_letters(self, keys: Sequence[bytes], messages: Sequence[Raw]) -> int:
        """Apply encoded messages until it is time to `drain`, and return how many.

        Each entity is finished with when the next key comes, so sort them by key. A decision does not wait for its
        case to answer. That is safe because these records are ahead of the clock, so its labels cannot yet be final.
        """
        self.state.prefetch(filter(None, keys))
        context, last, done = self.context, b"", 0
        for key, message in zip(keys, messages, strict=True):
            if key != last:
                self._finish(last)
                last = key
            if context.label_bytes > _BATCH_BYTES:
                break
            self._apply(key, decode_message(message))
            done += 1
        self._finish(last)
        return done

    def advance(self, tick: int, budget: int | None = None) -> bool:
        """Move the clock toward `tick`, and say whether it got there.

        With a `budget`, stop after about that many deadlines, or once it is time to `drain`.
        """
        self.settle()
        context = self.context
        if not self.state.is_due(tick):
            context.move_clock(tick)
            return True
        left = ticks.NEVER if budget is None else budget
        while left > 0:
            due = self.state.pop(DEADLINES, tick)
            if due is None and not context.messages:
                context.move_clock(tick)
                return True
            if due is None:
                self.settle()
            else:
                context.move_clock(due[0])
                left -= self._wake(due[1])
                if budget is not None and context.label_bytes > _BATCH_BYTES:
                    break
        self.settle()
        return False

    def settle(self) -> None:
        """Derive the labels of every decision that has changed, once its case here has had its say."""
        context = self.context
        while self._unsettled or context.messages:
            for path, decision_id, state in self._unsettled.values():
                decisions.link(context, path, decision_id, state)
            while context.messages:
                self._post()
            unsettled, self._unsettled = self._unsettled, {}
            for key, (path, decision_id, state) in unsettled.items():
                self._revise(key, path, decision_id, state)
                if not state.awaited:  # Else its next part is likely to follow soon.
                    self.state.release(key)
        for report in self.facts.reports_to_share():
            for partition in range(self._partitions):
                if partition != self._partition:
                    self._outbox[partition].append((key_of(report), encode_message(report)))

    def drain(self) -> Batch:
        self.settle()
        context, changes = self.context, self.state.drain()
        progress = Progress(context.tick, self.state.entries, list(context.levels.items()))
        batch = Batch(context.outputs, self._outbox, changes, context.counts, progress)
        context.outputs, context.counts, self._outbox = [], defaultdict(int), defaultdict(list)
        context.label_bytes = 0
        return batch

    def _apply(self, key: bytes, message: Message) -> None:
        earliest = self.context.tick + 1  # The ledger up to the clock is closed.
        if type(message) is Arrival:
            tick = ticks.reached(message.recorded)
            self._arrive(key, message, tick if tick > earliest else earliest)
        elif type(message) is Refusal:
            quarantine.refuse(self.context, message)
        else:
            message.tick = max(message.tick, earliest)
            self._deliver(key, message)

    def _arrive(self, key: bytes, arrival: Arrival, tick: int) -> None:
        context, record = self.context, arrival.record
        if refusal := admission.objection(context.rules, arrival):
            if self._partition == 0 or type(record) is not Policy:
                quarantine.refuse(context, refusal)
            return
        if type(record) is Resolution:
            entry = msgspec.convert(record.entry, QuarantineEntry)
            entry.status, entry.recorded_time = "resolved", ticks.time_of(tick)
            quarantine.write(context, entry)
            return count(context, record, Result.ACCEPTED)
        if type(record) is Policy:
            return self.facts.publish(key, arrival, record)
        if type(record) is Outage:
            return count(context, record, Result.ACCEPTED)
        path, decision_id = context.rules.paths[arrival.path], arrival.decision_id
        if type(record) is Heartbeat:
            result: Result | None = self.facts.beat(key, path, arrival, record)
        elif decision_id is None:
            result = self._arrive_at_case(key, path, arrival, tick)
        elif type(record) is Erasure:
            self._erase(key, path, decision_id, tick)
            count(context, record, result := Result.ACCEPTED)
        else:
            state = self._open(key, path, decision_id, tick)
            result = None if state.erased else decisions.receive(context, path, decision_id, state, arrival)
        if result is None:
            context.counts["records", TYPE_NAMES[type(record)], "erased"] += 1
        elif (type(record) is Outcome or type(record) is Heartbeat) and result is not Result.DUPLICATE:
            self.facts.note_report(path, record.source, min(record.event_time, arrival.recorded), tick)

    def _arrive_at_case(self, key: bytes, path: Path, arrival: Arrival, tick: int) -> Result | None:
        record, state = arrival.record, self.state.change(key, CaseState)
        case, result = cases.Case(self.context, path, names_in(key)[1], state, tick), None
        if type(record) is Erasure:
            case.erase()
            count(self.context, record, result := Result.ACCEPTED)
        elif type(record) is Outcome and not state.erased:
            result = case.receive(arrival, record)
        self._close_case(key, state)
        return result

    def _deliver(self, key: bytes, message: Join | Leave | Hand | Heard) -> None:
        path = self.context.rules.paths[message.path]
        if type(message) is Heard:
            self.facts.expect(key, message)
        elif type(message) is Hand:
            found: DecisionState | None = self.state.read(key)
            if found and found.told and found.told[0] == message.case_id:  # Else its Leave is on the way.
                if message.erase:
                    self._erase(key, path, message.decision_id, message.tick)
                else:
                    state = self._open(key, path, message.decision_id, message.tick)
                    if state.told and state.told[0] == message.case_id:
                        decisions.take(self.context, path, state, message)
        else:
            held = self.state.change(key, CaseState)
            case = cases.Case(self.context, path, message.case_id, held, message.tick)
            if type(message) is Join:
                case.join(message)
            else:
                case.leave(message)
            self._close_case(key, held)

    def _open(self, key: bytes, path: Path, decision_id: str, tick: int) -> DecisionState:
        """Get a decision ready for a change at `tick`. Changes within one second share a revision."""
        if unsettled := self._unsettled.get(key):
            changed = unsettled[2].changed
            if changed is not None and tick // ticks.PER_SECOND > changed // ticks.PER_SECOND:
                decisions.link(self.context, *unsettled)
                self._revise(key, *self._unsettled.pop(key))
        state = self.state.change(key, DecisionState)
        if not state.erased:
            if state.changed is None or tick > state.changed:
                state.changed = tick
            self._unsettled[key] = (path, decision_id, state)
        return state

    def _finish(self, key: bytes) -> None:
        if unsettled := self._unsettled.pop(key, None):
            path, decision_id, state = unsettled
            decisions.link(self.context, path, decision_id, state)
            self._revise(key, path, decision_id, state)
        self.state.release(key)

    def _revise(self, key: bytes, path: Path, decision_id: str, state: DecisionState) -> None:
        revise(self.context, path, decision_id, state)
        if state.told is None and forgetting.is_empty(state):
            self.state.delete(key)
        else:
            self.state.changed(key, state)

    def _erase(self, key: bytes, path: Path, decision_id: str, tick: int) -> None:
        self._unsettled.pop(key, None)
        forgetting.erase(self.context, path, decision_id, self.state.change(key, DecisionState), tick)

    def _close_case(self, key: bytes, state: CaseState) -> None:
        if cases.is_empty(state):
            self.state.delete(key)
        else:
            self.state.changed(key, state)

    def _post(self) -> None:
        """Deliver the messages that are for this partition, and put the others in the outbox."""
        messages, self.context.messages = self.context.messages, []
        local = []
        for message in messages:
            key = key_of(message)
            if self._partitions == 1 or (partition := partition_of(key, self._partitions)) == self._partition:
                local.append((key, message))
            else:
                self._outbox[partition].append((key, encode_message(message)))
        if len(local) > 1:
            self.state.prefetch(key for key, _ in local)
        for key, message in local:
            self._deliver(key, message)
            if key[0] == _CASE:
                self.state.release(key)

    def _wake(self, key: bytes) -> int:
        """Act on an entity's deadline. Return how many entities that touched."""
        context = self.context
        if key[0] == _DECISION:
            self._wake_decision(key)
            return 1
        if key[0] == _CASE:
            self.settle()  # Its members may just have been forgotten.
            path, case_id = names_in(key)
            state = self.state.change(key, CaseState)
            cases.Case(context, context.rules.paths[path], case_id, state, context.tick).wake()
            self._close_case(key, state)
            return 1
        return 1 + self.facts.wake(key, self._wake_decision)

    def _wake_decision(self, key: bytes) -> None:
        path, decision_id = names_in(key)
        self._open(key, self.context.rules.paths[path], decision_id, self.context.tick)
        self._revise(key, *self._unsettled.pop(key))
        self.state.release(key)
