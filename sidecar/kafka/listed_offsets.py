"""Makes the answers of `AdminClient.list_offsets` safe to believe."""

from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException


def answered(future: Future[Any]) -> Future[Any]:
    """Wait for one partition's answer, and make it a failure if it holds no offset.

    When the request to a leader fails, librdkafka gives each of its partitions the offset -1001 and no error. Taken
    for the end of a partition, that would say that everything has been read.
    """
    if future.exception() or future.result().offset >= 0:
        return future
    failed: Future[Any] = Future()
    failed.set_exception(KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, "a leader did not answer")))
    return failed
