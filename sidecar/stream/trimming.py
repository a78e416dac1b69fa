"""Deletes what the join has applied of the internal log."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from sidecar.metrics import Metrics
from sidecar.settings.kafka import KafkaSettings


class LogTrimmer:
    def __init__(self, kafka: KafkaSettings, admin: AdminClient, metrics: Metrics) -> None:
        self._topic, self._admin, self._metrics = kafka.topic("log"), admin, metrics

    def trim(self, offsets: dict[int, int]) -> None:
        """Ask Kafka to delete each partition's records below its offset. It does not wait for the answer."""
        self._admin.delete_records([TopicPartition(self._topic, *item) for item in offsets.items()])
