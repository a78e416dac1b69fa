"""The deployment that a command works on: workers on Kafka, an embedded sidecar, or the folder of a replay."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from sidecar.errors import SidecarError
from sidecar.join.stores import sqlite
from sidecar.join.values.reader import ValueReader
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger import Ledger, open_ledger
from sidecar.ledger.clock_reports import ClockReport, ledger_clock, read_reports
from sidecar.ledger.folder.manifest import read_manifest
from sidecar.rules.entities import DecisionState, decision_key
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.ticks import EPOCH
from sidecar.runtime.embedded.storage import STATE
from sidecar.settings import Settings

Name = tuple[str, str]
"""A path, and the id of a decision or a case."""
_POLL_S = 0.25
_START_S = 60


class Deployment:
    def __init__(self, settings: Settings, folder: Path | None) -> None:
        self.settings = settings
        if folder is None and not settings.kafka.bootstrap:
            folder = settings.embedded.folder
            if not folder.is_dir():
                raise SidecarError("there is no ledger to read: give --ledger DIR, or set kafka.bootstrap")
        self.folder = folder
        """None when the ledger is on Kafka."""
        self.has_state = folder is None or (folder / STATE).exists()
        self._submitted = EPOCH
        """When the last submitted record was recorded. This machine's clock may be behind that."""

    @classmethod
    def running(cls, settings: Settings) -> "Deployment":
        """The deployment that these settings run, for commands that cannot work on a replayed folder."""
        if not settings.kafka.bootstrap and not (settings.embedded.folder / STATE).exists():
            raise SidecarError(
                f"no Kafka is configured, and no embedded sidecar has run in {settings.embedded.folder}: start "
                "`sidecar run` with these settings. For a replay, add the record to its files"
            )
        return cls(settings, None)

    def ledger(self) -> Ledger:
        return open_ledger(self.settings, self.folder)

    def reports(self) -> list[ClockReport]:
        kafka = self.settings.kafka
        with TopicReader(kafka, connect(kafka)) as reader:
            return read_reports(reader, kafka)

    def states(self, names: Iterable[Name]) -> dict[Name, DecisionState]:
        """What it holds now under these decision ids."""
        if self.folder is None:
            from sidecar.operate.peek import peek_decisions  # Slow to import, and reading a ledger does not need it.

            return peek_decisions(self.settings, names)
        keys = {name: decision_key(*name) for name in names}
        get = partial(sqlite.peek, self.folder / STATE)
        values, unpack = get(list(keys.values())), ValueReader(get).unpack
        return {name: unpack(key, value) for (name, key), value in zip(keys.items(), values, strict=True) if value}

    def require_this_ledger(self) -> None:
        """Refuse to go on unless submitted records would reach the same ledger that the command reads."""
        if self.folder and (
            self.settings.kafka.bootstrap or self.folder.resolve() != self.settings.embedded.folder.resolve()
        ):
            raise SidecarError(f"{self.folder} is not the ledger of these settings: give its own, without --ledger")

    def require_these_settings(self) -> None:
        """Also refuse unless the sidecar runs these rules, since the command checks its records against them."""
        self.require_this_ledger()
        running = {read_manifest(self.folder).rules} if self.folder else {one.rules for one in self._first_reports()}
        if running != {self.settings.rulebook().digest}:
            raise SidecarError("the sidecar is not running these settings: restart it with them, then try again")

    def _first_reports(self) -> list[ClockReport]:
        """The workers of a new ledger report only once they have been given their partitions."""
        deadline = time.monotonic() + _START_S
        while not (reports := self.reports()):
            if time.monotonic() > deadline:
                raise SidecarError("no worker has run on this ledger yet: start `sidecar run`, then try again")
            time.sleep(_POLL_S)
        return reports

    def resolve(self, entries: Iterable[QuarantineEntry], reason: str | None = None) -> None:
        """Ask the sidecar to resolve these entries. With a `reason`, the journal records that as a dismissal."""
        resolution = {"type": "resolution", "event_time": datetime.now(UTC), "reason": reason}
        bare = (to_builtins(entry) | {"record": None, "record_encoding": None} for entry in entries)
        self.submit([resolution | {"entry": entry} for entry in bare])

    def submit(self, records: Sequence[dict[str, Any] | bytes]) -> None:
        from sidecar.operate import submit

        self._submitted = max(self._submitted, submit.submit(self.settings, records))

    def catches_up(self, seconds: float, *, swept: bool = False) -> bool:
        """Wait until the ledger holds everything recorded so far. Return False if that takes over `seconds`.

        With `swept`, also wait until any change of rules or holds has reached every decision.
        """
        goal, deadline = max(datetime.now(UTC), self._submitted), time.monotonic() + seconds
        while True:
            if self.folder is None:
                clock, is_sweeping = ledger_clock(reports := self.reports()), any(one.is_sweeping for one in reports)
            else:
                clock, is_sweeping = (manifest := read_manifest(self.folder)).clock, manifest.is_sweeping
            if clock and clock > goal and not (swept and is_sweeping):
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_S)
