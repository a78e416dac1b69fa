"""The embedded sidecar's life: requests queue up, and one writer stores all that are waiting in one commit."""

import asyncio
import logging
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime

from sidecar.errors import SidecarError
from sidecar.rules.messages import Item
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.runtime.http.lookups import Finder
from sidecar.runtime.http.server import serving, stop_signal
from sidecar.runtime.http.sink import NotStored
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_IDLE_STEP_S = 1


def run(settings: Settings, finder: Finder | None = None) -> None:
    """Run until SIGTERM or Ctrl-C."""
    folder = settings.embedded.folder
    try:
        with Storage(folder) as storage:
            asyncio.run(_serve(settings, Processor(settings, storage), finder))
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SidecarError(
            f"no Kafka is configured, and the state and ledger cannot be kept in {folder} (embedded.folder): {cause}"
        ) from None


async def _serve(settings: Settings, processor: Processor, finder: Finder | None) -> None:
    stop, writer = stop_signal(), _Writer(processor)
    metrics = processor.metrics
    async with serving(
        settings, metrics.registry, writer.health, writer.readiness, writer, count=metrics.add, finder=finder
    ):
        writing = asyncio.create_task(writer.run())
        writing.add_done_callback(lambda _: stop.set())
        _log.info(
            "no Kafka is configured: running embedded",
            extra={"listen": settings.http.listen, "folder": settings.embedded.folder},
        )
        await stop.wait()
    writer.finish()
    await writing


class _Writer:
    takes_control = True

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._waiting: list[tuple[list[Item], asyncio.Future[bool]]] = []
        self._wake = asyncio.Event()
        self._caught_up = self._finishing = self._stopped = False

    def health(self) -> str | None:
        return "the writer has stopped" if self._stopped else None

    def readiness(self) -> str | None:
        return self.health() or (None if self._caught_up else "catching up on deadlines")

    async def store(self, items: list[Item]) -> None:
        if not self._stopped:
            stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
            self._waiting.append((items, stored))
            self._wake.set()
            if await asyncio.shield(stored):
                return
        raise NotStored("the records could not be stored, and the sidecar is stopping: see its log")

    def finish(self) -> None:
        self._finishing = True
        self._wake.set()

    async def run(self) -> None:
        try:
            while not self._finishing:
                self._wake.clear()
                taken = self._waiting[:]
                await asyncio.to_thread(self._processor.step, [items for items, _ in taken], datetime.now(UTC))
                del self._waiting[: len(taken)]
                self._caught_up = True
                for _, stored in taken:
                    stored.set_result(True)
                is_busy = self._processor.is_sweeping or self._processor.is_loading
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), 0 if is_busy else _IDLE_STEP_S)
        finally:
            self._stopped = True
            for _, stored in self._waiting:
                stored.set_result(False)
