"""Deletes what the join has applied of the internal log, and reports it when Kafka refuses."""

import logging
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from sidecar.runtime.metrics import Metrics
from sidecar.settings.kafka import KafkaSettings

_log = logging.getLogger(__name__)
_TIMEOUT_S = 30


class LogTrimmer:
    def __init__(self, kafka: KafkaSettings, admin: AdminClient, metrics: Metrics) -> None:
        self._topic, self._admin, self._metrics = kafka.topic("log"), admin, metrics
        self._answers: list[Future[Any]] = []
        self._failure: int | None = None

    def trim(self, offsets: dict[int, int]) -> None:
        """Ask Kafka to delete each partition's records below its offset. The next call reads the answer."""
        if not all(answer.done() for answer in self._answers):
            return
        if self._answers:
            errors = (error.args[0] for answer in self._answers if (error := answer.exception()))
            self._report(next(errors, None))
        tps = [TopicPartition(self._topic, *item) for item in offsets.items()]
        self._answers = list(self._admin.delete_records(tps, request_timeout=_TIMEOUT_S).values())

    def _report(self, error: KafkaError | None) -> None:
        """Each cause is logged once, when it begins."""
        code = None if error is None else error.code()
        if error is not None and code != self._failure:
            cause = "allow Delete on the topic" if code == KafkaError.TOPIC_AUTHORIZATION_FAILED else error.str()
            _log.warning(
                "cannot trim the internal log, which keeps every record meanwhile",
                extra={"topic": self._topic, "cause": cause},
            )
        elif error is None and self._failure is not None:
            _log.info("the internal log is trimmed again", extra={"topic": self._topic})
        self._failure = code
        self._metrics.log_trim_failing = error is not None
