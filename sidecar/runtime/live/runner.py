"""Keeps one partition running in a thread of its own, through outages, until it is told to stop."""

import logging
import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException

from sidecar.intake.reader import Unavailable
from sidecar.join.stores import redis
from sidecar.kafka.producing import explaining_refused_codec
from sidecar.kafka.reading import Stalled
from sidecar.runtime.live.inbox import Inbox
from sidecar.runtime.live.inputs import BlockedInput
from sidecar.runtime.live.task import PartitionTask, WorkerResources

_log = logging.getLogger(__name__)
_RETRIABLE = (KafkaException, Stalled, TimeoutError, Unavailable, redis.StaleCopy, *redis.ERRORS)
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_LONGEST_PAUSE_S = 5.0
_NO_COMMIT_S = 10.0


class _Stopped(Exception): ...


class PartitionRunner(threading.Thread):
    def __init__(self, resources: WorkerResources, partition: int, on_fatal: Callable[[BaseException], None]) -> None:
        super().__init__(name=f"partition-{partition}", daemon=True)
        self.partition, self.inbox = partition, Inbox()
        self._resources, self._on_fatal = resources, on_fatal
        self.stopping = threading.Event()
        self._trouble: str | None = "restoring"
        self.last_alive = time.monotonic()
        self.log_offset = 0
        self.blocked_inputs: list[BlockedInput] = []
        self._committed_s = 0.0

    @property
    def not_ready(self) -> str | None:
        """An idle partition commits too, so one that does not is in trouble even if nothing has failed."""
        idle_s = time.monotonic() - self._committed_s
        return self._trouble or (f"nothing has been committed for {idle_s:.0f} s" if idle_s > _NO_COMMIT_S else None)

    def run(self) -> None:
        """Every failure is met the same way: drop what is in memory, fence, restore, and go on from the checkpoint."""
        pause_s = 0.0
        while not self.stopping.wait(pause_s):
            started = time.monotonic()
            try:
                self._run_task()
            except _Stopped:
                return
            except _RETRIABLE as error:
                self._trouble = cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
                _log.warning("partition will start again", extra={"partition": self.partition, "cause": cause})
                pause_s = 0.2 if time.monotonic() - started > 30 else min(2 * pause_s + 0.2, _LONGEST_PAUSE_S)
                if isinstance(error, KafkaException) and error.args[0].code() in _FENCED:
                    pause_s = _LONGEST_PAUSE_S  # Time to hear of the rebalance, rather than fence the new owner.
            except BaseException as error:  # This is a bug or a fatal setting, and going on could skip records.
                self._trouble = "stopped by an error"
                return self._on_fatal(error)

    def _run_task(self) -> None:
        self._alive()
        kafka = self._resources.settings.kafka
        with explaining_refused_codec(kafka), PartitionTask(self._resources, self.partition, self.inbox) as task:
            task.open(self._alive)
            while True:
                task.step()
                self.log_offset, self.blocked_inputs = task.log_offset, task.blocked_inputs
                if task.committed_s:
                    self._trouble, self._committed_s = None, task.committed_s
                self._alive()

    def _alive(self) -> None:
        self.last_alive = time.monotonic()
        if self.stopping.is_set():
            raise _Stopped
