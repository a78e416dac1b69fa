"""The time of day according to Kafka, read from the timestamp that a broker gives to a message."""

import time
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Producer

from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA, Stalled
from sidecar.settings.kafka import KafkaSettings

TOLERANCE_S = 5.0
"""How far this machine's clock may be from the broker's."""
KEY = b"time"
"""Of the tombstones that are written only to see how the broker takes them."""
_TIMEOUT_S = 5
_SLOW_S = 1.0
"""An answer that takes longer says too little about when the broker read its clock."""
_MEASURE_EVERY_S = 30


def describe_offset(offset_s: float) -> str:
    way = "ahead of" if offset_s > 0 else "behind"
    return f"its clock is {abs(offset_s):,.0f} s {way} the Kafka broker's: set the wrong one right, and run NTP"


class BrokerClock:
    """Between measurements it runs on the monotonic clock, so a step of this machine's clock shows at once."""

    def __init__(self, kafka: KafkaSettings, topic: str | None = None) -> None:
        """The topic must take the broker's time. It gets tombstones, which readers of the clock topic pass over."""
        self._topic = topic or kafka.topic("clock")
        config = {"acks": 1, "linger.ms": 0, "message.timeout.ms": 1000 * _TIMEOUT_S, "logger": LIBRDKAFKA}
        self._producer = Producer({**client_config(kafka), **config, "reconnect.backoff.max.ms": 1000})
        self._broker_s = 0.0
        self._measured_s: float | None = None

    def measure(self) -> float:
        """Return how many seconds this machine is ahead of the broker. Raise `Stalled` if that cannot be told."""
        for _ in range(3):  # The first answer may have waited for a connection.
            sent_s = time.monotonic()
            stamp_ms = self._stamp_ms()
            if (answered_s := time.monotonic()) - sent_s < _SLOW_S:
                self._broker_s, self._measured_s = stamp_ms / 1000, answered_s
                return time.time() - self._broker_s
        raise Stalled(f"cannot read the broker's time from topic {self._topic}: it answers too slowly")

    def now_s(self) -> float:
        """The broker's time, or a little earlier. It is measured again if that is due, or the clocks disagree."""
        age_s = None if self._measured_s is None else time.monotonic() - self._measured_s
        if age_s is None or age_s > _MEASURE_EVERY_S or abs(time.time() - self._broker_s - age_s) > TOLERANCE_S:
            self.measure()
            return self._broker_s
        return self._broker_s + age_s

    def _stamp_ms(self) -> int:
        reports: list[tuple[Any, Any]] = []
        self._producer.produce(self._topic, None, KEY, 0, on_delivery=lambda *report: reports.append(report))
        self._producer.flush()
        error, message = reports[0]
        if error:
            raise Stalled(f"cannot read the broker's time from topic {self._topic}: {error.str()}")
        kind, stamp_ms = message.timestamp()
        if kind != TIMESTAMP_LOG_APPEND_TIME:
            raise Stalled(
                f"topic {self._topic} does not take the broker's time: set message.timestamp.type=LogAppendTime"
            )
        return int(stamp_ms)
