"""One partition of the join: applies messages and the clock to the state, and collects what follows."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Raw
from msgspec.structs import replace

from sidecar.join.arrivals import Arrivals
from sidecar.join.backlog import Backlog
from sidecar.join.batch import BacklogRange, Batch, BatchSize, Progress
from sidecar.join.dispatcher import Dispatcher
from sidecar.join.entities import Entities
from sidecar.join.facts import SharedFacts
from sidecar.join.routing import Partitioning, decode_message
from sidecar.join.state import State
from sidecar.join.store import DEADLINES, Store, key_in_entry
from sidecar.rules import ticks
from sidecar.rules.context import Counts
from sidecar.rules.entities import CASE, DECISION, DECLARATION, HOLDS, KINDS, MARKER, POLICY, names_in
from sidecar.rules.ledger import Output
from sidecar.rules.messages import (
    Arrival,
    Refusal,
)
from sidecar.rules.rulebook import Rulebook

_WHOLE = Partitioning(1)
_UNSEEN_VALUE_BYTES = 1 << 20
"""The size to assume for a stored value during a sweep, since format 1 did not record the size of its largest."""


class Engine:
    """Call `receive`, `advance` and `sweep` in any order, then `drain`, and store the batch before going on.

    Each of the three stops when the batch is full, even among the messages that one record has caused. The remaining
    messages go to the backlog. Until that is empty, the engine takes no input and its clock stands still.
    """

    def __init__(
        self,
        rules: Rulebook,
        store: Store,
        progress: Progress | None = None,
        *,
        partition: int = 0,
        partitioning: Partitioning = _WHOLE,
        topic_prefix: str = "",
        cache_bytes: int = 32 << 20,
        compresses: bool = True,
    ) -> None:
        progress = progress or Progress()
        self.state = State(store, cache_bytes, compresses=compresses)
        self.state.entries, self.state.largest_bytes = progress.entries, progress.largest_bytes
        self.facts = SharedFacts(self.state, rules, topic_prefix, reports_policies=partition == 0)
        self.context = self.facts.context
        self.context.move_clock(progress.tick)
        self.context.levels.update(progress.levels)
        self.context.decided.update(progress.decided)
        self.context.loads.update((one.tick, replace(one)) for one in progress.load_counts)
        self._sweep: bytes | None = None
        self._move_sweep(progress.sweep)
        self._sweeps_again = progress.sweeps_again
        self._backlog = Backlog(self.state, *progress.backlog)
        self._size = BatchSize(self.state, self.context)
        self._entities = Entities(self.state, self.context)
        self._arrivals = Arrivals(self.state, self.facts, self._entities, reports_policies=partition == 0)
        self._dispatcher = Dispatcher(
            self.state,
            self.facts,
            self._entities,
            self._backlog,
            self._size,
            partition=partition,
            partitioning=partitioning,
        )

    @property
    def rules(self) -> Rulebook:
        return self.context.rules

    @property
    def tick(self) -> int:
        """This partition's clock."""
        return self.context.tick

    @property
    def levels(self) -> Counts:
        """The gauges, keyed by a metric's short name and then its label values. Callers must not change them."""
        return self.context.levels

    @property
    def entries(self) -> int:
        """How many entities the store held after the last batch."""
        return self.state.entries

    @property
    def unsaved(self) -> int:
        """How many entities have been opened for a change since the last batch."""
        return self.state.unsaved

    @property
    def output_count(self) -> int:
        """How many records for the ledger are waiting for `take_outputs` or `drain`."""
        return len(self.context.outputs)

    @property
    def output_bytes(self) -> int:
        return self.context.output_bytes

    @property
    def is_sweeping(self) -> bool:
        return self._sweep is not None

    @property
    def has_backlog(self) -> bool:
        """Whether internal messages are still waiting. If so, only the input watermark may advance."""
        return self._backlog.pages > 0

    def adopt(self, rules: Rulebook) -> None:
        """Apply other rules from now on, and start a sweep. They must come from `Rulebook.after`."""
        self._dispatcher.flush(urgent_only=False)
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
        """Apply encoded messages until the batch is full, and return how many were applied.

        An entity is derived and encoded when the next key comes, so sort them by key, as `routing.encoded` does.
        """
        if self._backlog.pages:
            self._dispatcher.flush()
            if self._backlog.pages:
                return 0
        self.state.prefetch(filter(None, keys))
        context, last, done = self.context, b"", 0
        for key, encoded in zip(keys, messages, strict=True):
            if key != last:
                self._dispatcher.finish(last)
                last = key
            if self._size.is_full(for_input=True):
                break
            self._size.message_bytes += len(encoded)
            # The ledger is complete up to the clock, so whatever follows is dated after it.
            message, earliest = decode_message(encoded), context.tick + 1
            if type(message) is Arrival or type(message) is Refusal:
                if message.loaded:
                    context.loading = context.counts_of_load(message.loaded)
                tick = message.loaded or ticks.reached(message.recorded)
                tick = tick if tick > earliest else earliest
                if type(message) is Arrival:
                    self._arrivals.apply(key, message, tick)
                else:
                    self._arrivals.refuse(key, message, tick)
                context.loading = None
            else:
                message.tick = max(message.tick, earliest)
                self._dispatcher.deliver(key, message)
            done += 1
        self._dispatcher.finish(last)
        return done

    def advance(self, tick: int, budget: int | None = None) -> bool:
        """Move the clock toward `tick`, firing deadlines on the way, and return whether it got there.

        It stops early when the batch is full or, with a `budget`, after about that many deadlines.
        """
        self._dispatcher.flush()
        if self._backlog.pages:
            return False
        context = self.context
        if not self.state.is_due(tick):
            context.move_clock(tick)
            return True
        left = ticks.NEVER if budget is None else budget
        while left > 0 and not (self._backlog.pages or self._size.is_full()):
            due = self.state.pop(DEADLINES, tick)
            if due is None and not context.messages:
                context.move_clock(tick)
                return True
            if due is None:
                self._dispatcher.flush()
            else:
                due_tick, key = due
                context.move_clock(due_tick)
                left -= self._wake(key)
        self._dispatcher.flush()
        return False

    def sweep(self, budget: int) -> None:
        """Apply changed rules, holds and policies to the next `budget` deadlines in the index, once `advance` is done.

        That index has every decision, in an order that a restore keeps. An entity moves in it only when it is derived
        again, so none can get behind the cursor while it is still under the old rules.
        """
        if self._sweep is None or self._backlog.pages:
            return
        context, entries = self.context, self.state.scan(self._sweep, DEADLINES + b"\xff", budget)
        keys = [key_in_entry(DEADLINES, entry) for entry in entries]
        self.state.prefetch(keys)
        for entry, key in zip(entries, keys, strict=True):
            if self._size.is_full():
                return self._dispatcher.flush()
            self._sweep = entry
            found = self.state.read(key) if key[0] in (DECISION, CASE) else None
            if found is None:
                continue
            path = context.rules.paths[names_in(key)[0]]
            if found.version == path.version and not (
                key[0] == DECISION and self.facts.may_be_outdated(path.name, found)
            ):
                continue
            if key[0] == DECISION:
                self._entities.decision(key, context.tick)
                self._entities.finish(not_before=context.tick + 1)
            else:
                self._entities.case(key, context.tick + 1)
                self._entities.close_case(key)
            self.state.release(key)
        if len(entries) < budget:
            self._move_sweep(DEADLINES if self._sweeps_again else None)
            self._sweeps_again = False
        self._dispatcher.flush()

    def take_outputs(self) -> list[Output]:
        """Remove and return the ledger's records so far, ahead of the state that they go with.

        Only a caller that never resumes after a crash, as `replay`, may write them before it stores the batch.
        """
        outputs, self.context.outputs, self.context.output_bytes = self.context.outputs, [], 0
        return outputs

    def drain(self) -> Batch:
        """End the batch, and return everything that it produced."""
        self._dispatcher.flush(urgent_only=False)
        while keys := self.state.oversized():
            for key in keys:
                self._entities.cut_down(key)
            self._dispatcher.flush()
        context, changes = self.context, self.state.drain()
        levels, decided = list(context.levels.items()), dict(context.decided)
        pages = BacklogRange(self._backlog.first_page, self._backlog.pages)
        progress = Progress(
            context.tick,
            self.state.entries,
            levels,
            decided,
            self._sweep,
            pages,
            self.state.largest_bytes,
            self._sweeps_again,
            list(map(replace, context.loads.values())),
        )
        batch = Batch(self.take_outputs(), self._dispatcher.take_outbox(), changes, context.counts, progress)
        context.counts = defaultdict(int)
        context.assigned_bytes = self._size.message_bytes = 0
        return batch

    def _move_sweep(self, cursor: bytes | None) -> None:
        self._sweep = cursor
        self.state.assumed_bytes = 0 if cursor is None else _UNSEEN_VALUE_BYTES

    def _request_sweep(self) -> None:
        """A sweep under way goes on first, or holds that change every hour could keep it from ever reaching the end."""
        self._sweeps_again = self._sweep not in (None, DEADLINES)
        self._move_sweep(self._sweep or DEADLINES)

    def _wake(self, key: bytes) -> int:
        """Act on an entity's deadline. Return how many entities that touched."""
        if key[0] == DECISION:
            self._wake_decision(key)
        elif key[0] == CASE:
            # Deliver any `LeaveCase` first, since the case's members may have just been forgotten.
            self._dispatcher.flush()
            self._entities.case(key, self.context.tick).wake()
            self._entities.close_case(key)
        elif key[0] in (DECLARATION, MARKER):
            self.state.change(key, KINDS[key[0]])
            self.state.delete(key)
        elif key[0] == HOLDS:
            if self.facts.holds.wake(key):
                self._request_sweep()
        else:
            if key[0] == POLICY and self.state.read(key).displaced:
                self._request_sweep()
            return 1 + self.facts.wake(key, self._wake_decision)
        return 1

    def _wake_decision(self, key: bytes) -> None:
        if load := self.context.loads.get(self.context.tick):
            load.derived += 1
            self.context.counts["load_derivations",] += 1
        self._entities.decision(key, self.context.tick)
        self._dispatcher.finish(key)
