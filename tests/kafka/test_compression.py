"""The codec of what the sidecar writes."""

import pytest
from aiokafka import codec as codecs
from confluent_kafka import KafkaError, KafkaException

from sidecar.errors import SidecarError
from sidecar.kafka.producing import explaining_refused_codec
from sidecar.settings.kafka import KafkaSettings


def test_a_refused_codec_stops_the_worker_and_other_failures_are_left_to_be_retried():
    with pytest.raises(SidecarError, match=r'kafka\.compression = "zstd"'), explaining_refused_codec(KafkaSettings()):
        raise KafkaException(KafkaError(KafkaError.UNSUPPORTED_COMPRESSION_TYPE))
    with pytest.raises(KafkaException), explaining_refused_codec(KafkaSettings()):
        raise KafkaException(KafkaError(KafkaError.NOT_ENOUGH_REPLICAS))


@pytest.mark.parametrize("codec", ["zstd", "lz4", "gzip", "snappy"])
def test_the_consumer_of_the_log_can_read_every_codec(codec):
    assert getattr(codecs, f"has_{codec}")()
