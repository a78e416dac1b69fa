"""Drives the engine by the time of day, committing each step to the folder."""

from collections.abc import Sequence
from datetime import datetime

from sidecar.errors import SidecarError
from sidecar.intake.privacy import Privacy
from sidecar.join import loads
from sidecar.join.engine import Engine
from sidecar.join.routing import encoded
from sidecar.rules import ticks
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import Erasure
from sidecar.runtime.embedded.loader import Loader
from sidecar.runtime.embedded.storage import Storage
from sidecar.runtime.metrics import Metrics, PartitionView
from sidecar.settings import Settings

_DEADLINES_AT_ONCE = 2000
_BLOCKS_AT_ONCE = 4


class Processor:
    """After any error it is ahead of its storage, and must not be used again."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._storage = storage
        self._fingerprint = Privacy(settings).case_fingerprint
        rules, last = settings.rulebook(), storage.checkpoint
        if last is None:
            self._engine = Engine(rules, storage.store)
        else:
            if last.case_fingerprint != self._fingerprint and not settings.privacy.accept_key_change:
                raise SidecarError(
                    f"case ids in {storage.folder} were stored under other [privacy] settings, so outcomes and "
                    "erasures would miss their cases: go back to those, or set privacy.accept_key_change = true"
                )
            self._engine = Engine(last.rules, storage.store, last.progress)
            if last.rules.digest != rules.digest:
                self._engine.adopt(rules.after(last.rules))
        self._loader = Loader(storage.folder, Privacy(settings), last.loads if last else [])
        self.metrics = Metrics(self._engine.rules, settings.min_groups(), live=True)
        self._commit()  # A ledger file is never written before there is a checkpoint to cut it back to.

    @property
    def is_sweeping(self) -> bool:
        """A change of rules or holds is being applied, so the next step should follow at once."""
        return self._engine.is_sweeping

    @property
    def is_loading(self) -> bool:
        """A load is being applied, so the next step should follow at once."""
        return self._is_short_of_a_load() and not any(load.is_lost for load in self._loader.loads)

    def step(self, requests: Sequence[Sequence[Arrival | Refusal]], now: datetime) -> None:
        """Record the requests as of `now`, in order, and move the clock there. All is on disk when this returns.

        During a load it does a bounded part of the load's work instead of moving the clock, so no request waits long.
        """
        self._loader.look_for_commits(max(now, ticks.time_of(self._engine.tick + 1)))
        items = [item for request in requests for item in request]
        if items:  # The time of day can be set back, and the ledger up to the clock is closed.
            now = max(now, ticks.time_of(self._engine.tick + 1))
            self._advance(ticks.reached(now) - 1)
            for item in items:
                item.recorded = now
            keys, messages = encoded(items)
            while (done := self._engine.receive(keys, messages)) < len(keys):
                keys, messages = keys[done:], messages[done:]
                self._commit()
        for _ in range(_BLOCKS_AT_ONCE):
            self._loader.feed(self._engine)
        if self._advance(ticks.reached(now)):
            self._engine.sweep(_DEADLINES_AT_ONCE)
        self._commit()
        if any(isinstance(item, Arrival) and isinstance(item.record, Erasure) for item in items):
            self._storage.store.purge()

    def _advance(self, tick: int) -> bool:
        """Return whether the clock got as far as it may."""
        while not self._engine.advance(loads.limit(self._loader.loads, tick), _DEADLINES_AT_ONCE):
            if self._is_short_of_a_load():
                return False
            self._commit()
        return True

    def _is_short_of_a_load(self) -> bool:
        return any(load.tick >= self._engine.tick for load in self._loader.loads)

    def _commit(self) -> None:
        with self.metrics.commit_seconds.time():
            batch = self._engine.drain()
            self._storage.commit(batch, self._engine.rules, self._fingerprint, self._loader.loads)
        self.metrics.add(batch.counts)
        self.metrics.partitions[0] = PartitionView.of(self._engine, self._loader.loads)
