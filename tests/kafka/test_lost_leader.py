from contextlib import suppress

import pytest
from confluent_kafka import KafkaException

from sidecar.kafka import reading, topics
from sidecar.kafka.topic_ids import describe_topics
from sidecar.settings.kafka import KafkaSettings
from tests.services import Kafka, wait_for
from tests.services.kafka_cluster import KafkaCluster


@pytest.mark.server
def test_a_leader_that_does_not_answer_gives_no_end_offset(tmp_path, monkeypatch):
    with Kafka(tmp_path) as broker:
        kafka = KafkaSettings(bootstrap=broker.bootstrap, partitions=1)
        admin, topic = topics.connect(kafka), topics.input_topics(kafka)[0]
        topics.ensure_topics(admin, kafka, [topic])
        place = (topic.name, 0)
        assert reading.fetch_end_offsets(admin, [place]) == {place: 0}
        monkeypatch.setattr(reading, "_TIMEOUT_S", 1)
        broker.freeze()  # The client still takes it for the leader.
        assert reading.fetch_end_offsets(admin, [place]) == {place: None}


@pytest.mark.server
def test_the_admin_client_goes_on_without_the_broker_that_it_took_for_the_controller(tmp_path):
    with KafkaCluster(tmp_path, 3) as cluster:
        kafka = KafkaSettings(bootstrap=cluster.bootstrap, partitions=1)
        admin, topic = topics.connect(kafka), topics.input_topics(kafka)[0]
        topics.ensure_topics(admin, kafka, [topic])
        cluster.brokers[admin.list_topics(timeout=30).controller_id].kill()

        def described():
            with suppress(KafkaException):
                return describe_topics(admin, [topic.name])

        assert wait_for(described, 120, "another broker to be asked")[topic.name].partitions == 1
