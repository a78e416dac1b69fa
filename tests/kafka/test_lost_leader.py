import pytest

from sidecar.kafka import reading, topics
from sidecar.settings.kafka import KafkaSettings
from tests.services import Kafka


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
