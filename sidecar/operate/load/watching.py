"""Follows the loads of a running sidecar."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

from sidecar.join.loads import Commit, Load
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger.clock_reports import ledger_clock, read_reports
from sidecar.ledger.folder.manifest import read_manifest
from sidecar.operate.deployment import Deployment
from sidecar.rules.loads import LoadCounts
from sidecar.runtime.embedded.storage import peek_checkpoint
from sidecar.runtime.live.meta import Meta

_POLL_S = 0.4


@dataclass(frozen=True)
class Snapshot:
    clock: datetime | None
    loads: list[Load]
    counts: list[LoadCounts]
    """Those of every partition."""

    @property
    def has_lost_load(self) -> bool:
        return any(load.is_lost for load in self.loads)

    def load_of(self, commit: Commit) -> Load | None:
        return next((load for load in self.loads if load.commit.id == commit.id), None)

    def total(self, load: Load, *names: str) -> int:
        return sum(getattr(one, name) for one in self.counts if one.tick == load.tick for name in names)


class Watcher(ExitStack):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__()
        self._folder, self._kafka = deployment.folder, deployment.settings.kafka
        if self._folder is None:
            self.admin = connect(self._kafka)
            self._reader = self.enter_context(TopicReader(self._kafka, self.admin))

    def case_fingerprint(self) -> str:
        """Says under which privacy settings the ledger stores its case ids."""
        if self._folder:
            return peek_checkpoint(self._folder).case_fingerprint
        meta = Meta(self._kafka, self._reader)
        meta.refresh()
        return meta.versions[-1].case_pseudonyms

    def snapshot(self) -> Snapshot:
        if self._folder:
            clock, checkpoint = read_manifest(self._folder).clock, peek_checkpoint(self._folder)
            return Snapshot(clock, checkpoint.loads, checkpoint.progress.load_counts)
        reports = read_reports(self._reader, self._kafka)
        loads = [load for report in reports for load in report.loads]
        return Snapshot(ledger_clock(reports), loads, [one for report in reports for one in report.load_counts])

    def wait_until(self, condition: Callable[[Snapshot], bool], patience_s: float) -> Snapshot | None:
        """Return None if nothing moves for `patience_s`. There is no limit on a sidecar that is getting on."""
        last, deadline = None, 0.0
        while not condition(now := self.snapshot()):
            if now != last:
                last, deadline = now, time.monotonic() + patience_s
            elif time.monotonic() > deadline:
                return None
            time.sleep(_POLL_S)
        return now
