"""Delivers the internal messages that decisions, cases and feeds send one another.

A message for this partition is applied at once, or goes to the backlog if the batch is full. A message for another
partition goes to the outbox, which the caller of the engine sends through the log.
"""

from collections import defaultdict
from typing import cast

from sidecar.join.backlog import Backlog
from sidecar.join.batch import BYTES_PER_MESSAGE, BatchSize
from sidecar.join.entities import Entities
from sidecar.join.facts import SharedFacts
from sidecar.join.routing import Partitioning, decode_message, encode_message, key_of
from sidecar.join.state import State
from sidecar.rules import decisions
from sidecar.rules.entities import CASE, DECISION, DecisionState, case_key
from sidecar.rules.messages import (
    AssignOutcomes,
    CaseErased,
    CaseWithdrawn,
    CoverageDeclaration,
    EncodedMessage,
    JoinCase,
    LeaveCase,
    SourceProgress,
)

_Internal = JoinCase | LeaveCase | AssignOutcomes | SourceProgress | CoverageDeclaration | CaseErased | CaseWithdrawn


class Dispatcher:
    def __init__(
        self,
        state: State,
        facts: SharedFacts,
        entities: Entities,
        backlog: Backlog,
        size: BatchSize,
        *,
        partition: int,
        partitioning: Partitioning,
    ) -> None:
        self._state, self._facts, self._context, self._entities = state, facts, facts.context, entities
        self._backlog, self._size = backlog, size
        self._partition, self._partitions, self._owner = partition, partitioning.count, partitioning.owner
        self._outbox: defaultdict[int, list[EncodedMessage]] = defaultdict(list)

    def take_outbox(self) -> dict[int, list[EncodedMessage]]:
        outbox, self._outbox = self._outbox, defaultdict(list)
        return outbox

    def flush(self, *, urgent_only: bool = True) -> None:
        """Deliver or queue every waiting message, and as much of the backlog as the batch has room for.

        With `urgent_only`, a source's reports are left to gather unless a label may be waiting for them.
        """
        while self._context.messages or (self._backlog.pages and not self._size.is_full()):
            if self._context.messages:
                self._route()
            else:
                self._deliver_backlog()
        for message in self._facts.feeds.take_updates(urgent_only):
            self._broadcast(message)

    def deliver(self, key: bytes, message: _Internal) -> None:
        """Apply a message to its entity on this partition."""
        path = self._context.rules.paths[message.path]
        if type(message) is JoinCase:
            self._entities.case(key, message.tick).join(message)
            self._entities.close_case(key)
        elif type(message) is LeaveCase:
            self._entities.case(key, message.tick).leave(message)
            self._entities.close_case(key)
        elif type(message) is AssignOutcomes:
            found: DecisionState | None = self._state.read(key)
            # If the decision has left that case, its `LeaveCase` is on the way, and the assignment is out of date.
            if found and found.membership and found.membership.case_id == message.case_id:
                if message.erase:
                    return self._entities.erase_decision(key, message.tick)
                state = self._entities.decision(key, message.tick)
                if state.membership and state.membership.case_id == message.case_id:
                    decisions.apply_assignment(self._context, path, state, message)
        elif type(message) is CaseErased:
            self._facts.erased.add(path.name, message.case_id)
        elif type(message) is CaseWithdrawn:
            self._facts.holds.note_change(case_key(path.name, message.case_id), message.tick)
        elif type(message) is SourceProgress or type(message) is CoverageDeclaration:
            self._facts.feeds.enqueue(path, message)

    def finish(self, key: bytes) -> None:
        """Derive the open decision's labels, and release the entity under `key` unless it will soon be needed."""
        # A decision that awaits a record stays decoded, since that record is likely to follow soon.
        awaits = self._entities.finish()
        if key and key[0] in (DECISION, CASE) and not awaits:
            self._state.release(key)

    def _route(self) -> None:
        """Deliver the messages that are for this partition, and put the others in the outbox."""
        messages, self._context.messages = self._context.messages, []
        local: dict[bytes, list[_Internal]] = {}
        for message in messages:
            key = key_of(message)
            if type(message) is CaseErased or type(message) is CaseWithdrawn:
                self._broadcast(message)
            elif self._partitions == 1 or (partition := self._owner(key)) == self._partition:
                local.setdefault(key, []).append(message)
            else:
                self._outbox[partition].append(self._encode(key, message))
        deferred: list[EncodedMessage] = []
        # A new message must not overtake those in the backlog.
        must_wait = self._backlog.pages > 0
        if len(local) > 1 and not must_wait:
            self._state.prefetch(local)
        for key, for_key in local.items():
            for one in for_key:
                if must_wait := must_wait or self._size.is_full():
                    deferred.append(self._encode(key, one))
                else:
                    self.deliver(key, one)
            self.finish(key)
        if deferred:
            self._backlog.extend(deferred)

    def _deliver_backlog(self) -> None:
        """Deliver from the front of the backlog."""
        page, last, done = self._backlog.front(), b"", 0
        self._state.prefetch(key for key, _ in page)
        for key, encoded in page:
            if key != last:
                self.finish(last)
                last = key
            if self._size.is_full():
                break
            self.deliver(key, cast("_Internal", decode_message(encoded)))
            self._size.message_bytes += len(encoded)
            done += 1
        self.finish(last)
        self._backlog.drop(done)

    def _encode(self, key: bytes, message: _Internal) -> EncodedMessage:
        encoded = encode_message(message)
        self._size.message_bytes += BYTES_PER_MESSAGE + len(key) + len(encoded)
        return key, encoded

    def _broadcast(self, message: SourceProgress | CoverageDeclaration | CaseErased | CaseWithdrawn) -> None:
        """Send a message to every partition, this one included."""
        if self._partitions > 1:
            encoded = key_of(message), encode_message(message)
            for partition in range(self._partitions):
                if partition != self._partition:
                    self._outbox[partition].append(encoded)
        self.deliver(b"", message)
