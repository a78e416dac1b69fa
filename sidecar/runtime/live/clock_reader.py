"""Reads the clock topic onto the worker's board, in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec
from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from sidecar.errors import SidecarError
from sidecar.kafka.reading import new_consumer
from sidecar.runtime.live.board import Announcement, Board, View
from sidecar.runtime.live.pace import Pace, pace
from sidecar.settings.kafka import KafkaSettings

_log = logging.getLogger(__name__)
_RECONNECT_S = 10.0
_GATHER_S = 0.03
_BEHIND_S = 3.0
"""How long a partition counts as behind after it has said so."""
_decode = msgspec.json.Decoder(Announcement).decode


class ClockReader:
    """It starts at the end of the topic, and may miss any report, since every partition soon writes another."""

    def __init__(self, kafka: KafkaSettings, ledger_id: str) -> None:
        self._kafka, self._ledger_id, self._topic = kafka, ledger_id, kafka.topic("clock")
        self.view = View()
        self._busy_s = self._heard_s = time.monotonic()
        self._expected_s = self._behind_s = 0.0
        self._stopping = threading.Event()

    @property
    def pace(self) -> Pace:
        now_s = time.monotonic()
        return pace(self._kafka.partitions, now_s - self._busy_s, is_behind=now_s - self._behind_s < _BEHIND_S)

    @property
    def starved_s(self) -> float:
        return time.monotonic() - self._expected_s if self._expected_s > self._heard_s else 0.0

    def expect(self, since_s: float) -> None:
        """A partition of this worker has committed a report that it began then. If none comes, something is stuck."""
        if self._expected_s < self._heard_s < since_s:
            self._expected_s = time.monotonic()

    def start(self, on_fatal: Callable[[BaseException], None]) -> None:
        self._thread = threading.Thread(target=self._run, args=[on_fatal], name="clock-reader", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    def _run(self, on_fatal: Callable[[BaseException], None]) -> None:
        while not self._stopping.is_set():
            try:
                with closing(new_consumer(self._kafka, "reader", 1 << 20, fetch_wait_max_ms=500)) as consumer:
                    self._read(consumer)
            except (KafkaException, SidecarError) as error:
                cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
                _log.warning("cannot read the clock topic", extra={"topic": self._topic, "cause": cause})
                self._stopping.wait(2)
            except BaseException as error:
                return on_fatal(error)

    def _read(self, consumer: Consumer) -> None:
        """Return when nothing comes that should. The topic may have been made again, with new offsets."""
        consumer.assign([TopicPartition(self._topic, 0, OFFSET_END)])
        board, last_offset, connected_s = Board(self._ledger_id, self._kafka.partitions), -1, time.monotonic()
        while not self._stopping.wait(_GATHER_S):
            if min(self.starved_s, time.monotonic() - connected_s) > _RECONNECT_S:
                return
            before = last_offset
            for message in consumer.consume(1000, 0) or consumer.consume(1, 0.2):
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if not error and (value := message.value()) and (offset := message.offset() or 0) > last_offset:
                    last_offset = offset
                    with suppress(msgspec.DecodeError):  # The reports of format 1 announce nothing.
                        self._post(_decode(value), board)
            if last_offset > before:
                self.view = board.view()

    def _post(self, announcement: Announcement, board: Board) -> None:
        board.post(announcement)
        self._heard_s = time.monotonic()
        if announcement.is_busy:
            self._busy_s = self._heard_s
        if announcement.is_behind:
            self._behind_s = self._heard_s
