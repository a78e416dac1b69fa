"""Takes up the loads that are committed in an embedded sidecar's folder, a block at a time."""

import logging
from datetime import datetime
from pathlib import Path

from sidecar.intake.privacy import Privacy
from sidecar.join import loads
from sidecar.join.engine import Engine
from sidecar.join.loads import Load
from sidecar.join.routing import encoded
from sidecar.runtime.loads import blocks
from sidecar.runtime.loads.folder import StagingFolder

_log = logging.getLogger(__name__)


class Loader:
    def __init__(self, folder: Path, privacy: Privacy, committed: list[Load]) -> None:
        self._staging, self._privacy = StagingFolder(folder), privacy
        self.loads = committed
        """They are stored with each checkpoint."""

    def look_for_commits(self, now: datetime) -> None:
        """`now` must be ahead of the clock, and `loads` stored as they stand."""
        self._staging.clear(self.loads)
        for commit in self._staging.commits():
            loads.enqueue(self.loads, commit, now)

    def feed(self, engine: Engine) -> None:
        """Apply the next block, or as much of it as the batch has room for."""
        if not (load := loads.current(self.loads)) or load.is_lost:
            return
        value, after = self._staging.next_block(load) or (b"", 0)
        if (items := blocks.unpack(load, value, self._privacy)) is None:
            load.is_lost = True
            _log.error("the clock is held by a load whose records are gone: see `sidecar status`")
            return
        keys, messages = encoded(items)
        load.part += engine.receive(keys[load.part :], messages[load.part :])
        if load.part == len(keys):
            load.pass_block(len(items), after)
