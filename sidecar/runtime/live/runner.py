"""Keeps one partition running in a thread of its own, through outages, until it is told to stop."""

import logging
import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException

from sidecar.intake.reader import Unavailable
from sidecar.join.stores import redis
from sidecar.kafka.reading import Stalled
from sidecar.runtime.live.inbox import Inbox
from sidecar.runtime.live.inputs import Blocked
from sidecar.runtime.live.session import Session, Shared

_log = logging.getLogger(__name__)
_PASSING = (KafkaException, Stalled, TimeoutError, Unavailable, redis.StaleCopy, *redis.ERRORS)
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_LONGEST_PAUSE_S = 5.0
_NO_COMMIT_S = 10.0


class _Stopped(Exception): ...


class Runner(threading.Thread):
    def __init__(self, shared: Shared, partition: int, on_fatal: Callable[[BaseException], None]) -> None:
        super().__init__(name=f"partition-{partition}", daemon=True)
        self.partition, self.inbox = partition, Inbox()
        self._shared, self._on_fatal = shared, on_fatal
        self.stopping = threading.Event()
        self._trouble: str | None = "restoring"
        self.last_alive = time.monotonic()
        self.log_offset = 0
        self.blocked_inputs: list[Blocked] = []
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
                self._run_session()
            except _Stopped:
                return
            except _PASSING as error:
                self._trouble = cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
                _log.warning("partition will start again", extra={"partition": self.partition, "cause": cause})
                pause_s = 0.2 if time.monotonic() - started > 30 else min(2 * pause_s + 0.2, _LONGEST_PAUSE_S)
                if isinstance(error, KafkaException) and error.args[0].code() in _FENCED:
                    pause_s = _LONGEST_PAUSE_S  # Time to hear of the rebalance, rather than fence the new owner.
            except BaseException as error:  # Not bad input and not an outage. Going on could skip records.
                self._trouble = "stopped by an error"
                return self._on_fatal(error)

    def _run_session(self) -> None:
        self._alive()
        with Session(self._shared, self.partition, self.inbox) as session:
            session.open(self._alive)
            while True:
                session.step()
                self.log_offset, self.blocked_inputs = session.log_offset, session.blocked_inputs
                if session.committed_s:
                    self._trouble, self._committed_s = None, session.committed_s
                self._alive()

    def _alive(self) -> None:
        self.last_alive = time.monotonic()
        if self.stopping.is_set():
            raise _Stopped
