"""One partition of the join: applies messages and the clock to the state, and collects what follows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from msgspec import Raw, Struct

from sidecar.join.arrivals import Arrivals
from sidecar.join.backlog import Backlog
from sidecar.join.entities import Entities
from sidecar.join.facts import SharedFacts
from sidecar.join.routing import EncodedMessage, decode_message, encode_message, key_of, partition_of
from sidecar.join.state import State
from sidecar.join.store import DEADLINES, Changes, Store, split_entry
from sidecar.rules import decisions, ticks
from sidecar.rules.context import Counts
from sidecar.rules.coverage import Span
from sidecar.rules.entities import CASE, DECISION, DECLARATION, DecisionState, DeclarationState, names_in
from sidecar.rules.ledger import Output
from sidecar.rules.messages import Arrival, AssignOutcomes, CaseErased, Declared, Join, Leave, Refusal, SourceProgress
from sidecar.rules.rulebook import Rulebook

_BATCH_BYTES = 8 << 20
"""A batch takes no more input past this. It has as much again for what follows, so that the clock is not starved."""
_BYTES_PER_MESSAGE = 300
_UNSEEN_VALUE_BYTES = 1 << 20
"""What to reckon with during a sweep, since format 1 did not note its largest value."""
_Internal = Join | Leave | AssignOutcomes | SourceProgress | Declared | CaseErased


class Progress(Struct):
    """The part of an engine's state that is in no entity. Store it together with the changes."""

    tick: int = ticks.BEGINNING
    entries: int = 0
    levels: list[tuple[tuple[str, ...], float]] = []
    decided: dict[str, Span] = {}
    sweep: bytes | None = None
    """While a change of rules is being applied: the index entry up to which it has been."""
    backlog: tuple[int, int] = (0, 0)
    """The number of its first page, and how many it has."""
    largest_bytes: int = 0

    @property
    def unrevised(self) -> int:
        """How many decisions were last derived under earlier rules."""
        return int(sum(count for key, count in self.levels if key[0] == "unrevised"))


class Batch(Struct):
    """Everything that followed from the work since the last batch. It is to take effect whole or not at all."""

    outputs: list[Output]
    letters: dict[int, list[EncodedMessage]]
    changes: Changes
    counts: Counts
    progress: Progress


class Engine:
    """Call `receive`, `advance` and `sweep` in any order, then `drain`, and store the batch before going on.

    Each stops when the batch is full, even amid the messages that one record has caused. The rest go to the backlog,
    and until that is empty no input is taken and the clock stands still.
    """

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
        self.state.entries, self.state.largest_bytes = progress.entries, progress.largest_bytes
        self.facts = SharedFacts(self.state, rules, topic_prefix, speaks=partition == 0)
        self.context = self.facts.context
        self.context.move_clock(progress.tick)
        self.context.levels.update(progress.levels)
        self.context.decided.update(progress.decided)
        self._sweep: bytes | None = None
        self._move_sweep(progress.sweep)
        self._backlog = Backlog(self.state, *progress.backlog)
        self._message_bytes = 0
        """The size of the messages that this batch has received, or encoded for later."""
        self._partition, self._partitions = partition, partitions
        self._entities = Entities(self.state, self.context)
        self._arrivals = Arrivals(self.state, self.facts, self._entities, speaks=partition == 0)
        self._outbox: defaultdict[int, list[EncodedMessage]] = defaultdict(list)

    @property
    def is_sweeping(self) -> bool:
        return self._sweep is not None

    @property
    def has_backlog(self) -> bool:
        """If so, decisions and cases have yet to tell one another of what has been received."""
        return self._backlog.pages > 0

    def adopt(self, rules: Rulebook) -> None:
        """Apply other rules from now on, and start a sweep. They must come from `Rulebook.after`."""
        self.settle(urgent_only=False)
        context, before = self.context, self.context.rules.paths
        context.rules = rules
        changed = [
            path for name, path in rules.paths.items() if name in before and before[name].version != path.version
        ]
        for path in changed:
            context.levels["unrevised", path.name] = context.levels["open_decisions", path.name]
            self._move_sweep(DEADLINES)
        self.facts.feeds.adopt(changed)

    def receive(self, keys: Sequence[bytes], messages: Sequence[Raw | bytes]) -> int:
        """Apply encoded messages until it is time to `drain`, and return how many.

        Each entity is finished with when the next key comes, so sort them by key, as `routing.encoded` does.
        """
        if self._backlog.pages:
            self.settle()
            if self._backlog.pages:
                return 0
        self.state.prefetch(filter(None, keys))
        context, last, done = self.context, b"", 0
        for key, encoded in zip(keys, messages, strict=True):
            if key != last:
                self._finish(last)
                last = key
            if self._is_full(budgets=1):
                break
            self._message_bytes += len(encoded)
            message, earliest = decode_message(encoded), context.tick + 1  # The ledger up to the clock is closed.
            if type(message) is Arrival:
                self._arrivals.take(key, message, max(ticks.reached(message.recorded), earliest))
            elif type(message) is Refusal:
                self._arrivals.refuse(key, message, max(ticks.reached(message.recorded), earliest))
            else:
                message.tick = max(message.tick, earliest)
                self._deliver(key, message)
            done += 1
        self._finish(last)
        return done

    def advance(self, tick: int, budget: int | None = None) -> bool:
        """Move the clock toward `tick`, and say whether it got there.

        Stop once it is time to `drain` or, with a `budget`, after about that many deadlines.
        """
        self.settle()
        if self._backlog.pages:
            return False
        context = self.context
        if not self.state.is_due(tick):
            context.move_clock(tick)
            return True
        left = ticks.NEVER if budget is None else budget
        while left > 0 and not (self._backlog.pages or self._is_full()):
            due = self.state.pop(DEADLINES, tick)
            if due is None and not context.messages:
                context.move_clock(tick)
                return True
            if due is None:
                self.settle()
            else:
                context.move_clock(due[0])
                left -= self._wake(due[1])
        self.settle()
        return False

    def sweep(self, budget: int) -> None:
        """Apply changed rules to the next `budget` entities of the index of deadlines. Call it once `advance` is done.

        The index has every decision, in an order that outlasts a restore. An entity moves in it only by being
        derived again, so none can slip behind the cursor under the old rules.
        """
        if self._sweep is None or self._backlog.pages:
            return
        context, entries = self.context, self.state.scan(self._sweep, DEADLINES + b"\xff", budget)
        keys = [split_entry(DEADLINES, entry)[1] for entry in entries]
        self.state.prefetch(keys)
        for entry, key in zip(entries, keys, strict=True):
            if self._is_full():
                return self.settle()
            self._sweep = entry
            found = self.state.read(key) if key[0] in (DECISION, CASE) else None
            if found is None or found.version == context.rules.paths[names_in(key)[0]].version:
                continue
            if key[0] == DECISION:
                self._entities.decision(key, context.tick)
                self._entities.finish(not_before=context.tick + 1)
            else:
                self._entities.case(key, context.tick + 1)
                self._entities.close_case(key)
            self.state.release(key)
        self._move_sweep(self._sweep if len(entries) == budget else None)
        self.settle()

    def settle(self, *, urgent_only: bool = True) -> None:
        """Pass on what decisions, cases and feeds have to tell one another."""
        while self.context.messages or (self._backlog.pages and not self._is_full()):
            if self.context.messages:
                self._post()
            else:
                self._resume()
        for message in self.facts.feeds.news(urgent_only):
            self._broadcast(message)

    def drain(self) -> Batch:
        self.settle(urgent_only=False)
        while keys := self.state.oversized():
            for key in keys:
                self._entities.cut_down(key)
            self.settle()
        context, changes = self.context, self.state.drain()
        levels, decided = list(context.levels.items()), dict(context.decided)
        pages = self._backlog.first_page, self._backlog.pages
        progress = Progress(
            context.tick, self.state.entries, levels, decided, self._sweep, pages, self.state.largest_bytes
        )
        batch = Batch(context.outputs, self._outbox, changes, context.counts, progress)
        context.outputs, context.counts, self._outbox = [], defaultdict(int), defaultdict(list)
        context.output_bytes = context.handed_bytes = self._message_bytes = 0
        return batch

    def _is_full(self, budgets: int = 2) -> bool:
        context = self.context
        messages = self._message_bytes + context.handed_bytes + _BYTES_PER_MESSAGE * len(context.messages)
        return messages + context.output_bytes + self.state.decoded_bytes > budgets * _BATCH_BYTES

    def _move_sweep(self, cursor: bytes | None) -> None:
        self._sweep = cursor
        self.state.assumed_bytes = 0 if cursor is None else _UNSEEN_VALUE_BYTES

    def _deliver(self, key: bytes, message: _Internal) -> None:
        path = self.context.rules.paths[message.path]
        if type(message) is Join:
            self._entities.case(key, message.tick).join(message)
            self._entities.close_case(key)
        elif type(message) is Leave:
            self._entities.case(key, message.tick).leave(message)
            self._entities.close_case(key)
        elif type(message) is AssignOutcomes:
            found: DecisionState | None = self.state.read(key)
            if found and found.told and found.told[0] == message.case_id:  # Else its Leave is on the way.
                if message.erase:
                    return self._entities.erase_decision(key, message.tick)
                state = self._entities.decision(key, message.tick)
                if state.told and state.told[0] == message.case_id:
                    decisions.take(self.context, path, state, message)
        elif type(message) is CaseErased:
            self.facts.erased.add(path.name, message.case_id)
        elif type(message) is SourceProgress or type(message) is Declared:
            self.facts.feeds.expect(path, message)

    def _finish(self, key: bytes) -> None:
        awaits = self._entities.finish()  # If so, its next part is likely to follow soon.
        if key and key[0] in (DECISION, CASE) and not awaits:
            self.state.release(key)

    def _post(self) -> None:
        """Deliver the messages that are for this partition, and put the others in the outbox."""
        messages, self.context.messages = self.context.messages, []
        local: dict[bytes, list[_Internal]] = {}
        for message in messages:
            key = key_of(message)
            if type(message) is CaseErased:
                self._broadcast(message)
            elif self._partitions == 1 or (partition := partition_of(key, self._partitions)) == self._partition:
                local.setdefault(key, []).append(message)
            else:
                self._outbox[partition].append(self._letter(key, message))
        later: list[EncodedMessage] = []
        waits = self._backlog.pages > 0  # Nothing may overtake what is there.
        if len(local) > 1 and not waits:
            self.state.prefetch(local)
        for key, its_own in local.items():
            for one in its_own:
                if waits := waits or self._is_full():
                    later.append(self._letter(key, one))
                else:
                    self._deliver(key, one)
            self._finish(key)
        if later:
            self._backlog.extend(later)

    def _resume(self) -> None:
        """Deliver from the front of the backlog."""
        letters, last, done = self._backlog.front(), b"", 0
        self.state.prefetch(key for key, _ in letters)
        for key, encoded in letters:
            if key != last:
                self._finish(last)
                last = key
            if self._is_full():
                break
            self._deliver(key, cast("_Internal", decode_message(encoded)))
            self._message_bytes += len(encoded)
            done += 1
        self._finish(last)
        self._backlog.drop(done)

    def _letter(self, key: bytes, message: _Internal) -> EncodedMessage:
        encoded = encode_message(message)
        self._message_bytes += _BYTES_PER_MESSAGE + len(key) + len(encoded)
        return key, encoded

    def _broadcast(self, message: SourceProgress | Declared | CaseErased) -> None:
        if self._partitions > 1:
            letter = (key_of(message), encode_message(message))
            for partition in range(self._partitions):
                if partition != self._partition:
                    self._outbox[partition].append(letter)
        self._deliver(b"", message)

    def _wake(self, key: bytes) -> int:
        """Act on an entity's deadline. Return how many entities that touched."""
        if key[0] == DECISION:
            self._wake_decision(key)
        elif key[0] == CASE:
            self.settle()  # Its members may just have been forgotten.
            self._entities.case(key, self.context.tick).wake()
            self._entities.close_case(key)
        elif key[0] == DECLARATION:
            self.state.change(key, DeclarationState)
            self.state.delete(key)
        else:
            return 1 + self.facts.wake(key, self._wake_decision)
        return 1

    def _wake_decision(self, key: bytes) -> None:
        self._entities.decision(key, self.context.tick)
        self._finish(key)
