"""Gets the topics ready before a worker starts."""

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.settings import Settings
from sidecar.stream import topics


def prepare_topics(admin: AdminClient, settings: Settings) -> None:
    kafka = settings.kafka
    try:
        topics.ensure_topics(admin, kafka, topics.input_topics(kafka) + topics.own_topics(kafka))
    except KafkaException as error:
        raise SidecarError(f"cannot set up the topics on {kafka.bootstrap}: {error.args[0].str()}") from None
