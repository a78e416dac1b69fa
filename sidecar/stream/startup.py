"""Gets the topics ready before a worker starts."""

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)

from sidecar.errors import SidecarError
from sidecar.settings import Settings
from sidecar.stream import topics


def prepare_topics(admin: AdminClient, settings: Settings) -> None:
    kafka = settings.kafka
    wanted = topics.input_topics(kafka) + topics.own_topics(kafka)
    try:
        topics.ensure_topics(admin, kafka, wanted)
        _take_broker_time(admin, [topic.name for topic in wanted if topics.BROKER_TIME.items() <= topic.config.items()])
    except KafkaException as error:
        raise SidecarError(f"cannot set up the topics on {kafka.bootstrap}: {error.args[0].str()}") from None


def _take_broker_time(admin: AdminClient, names: list[str]) -> None:
    [(key, value)] = topics.BROKER_TIME.items()
    described = admin.describe_configs([ConfigResource("topic", name) for name in names], request_timeout=10)
    for resource, future in described.items():
        if future.result()[key].value != value:
            change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            changed = ConfigResource("topic", resource.name, incremental_configs=[change])
            if admin.incremental_alter_configs([changed], request_timeout=10)[changed].exception():
                raise SidecarError(
                    f"topic {resource.name} takes its producers' time. Run: kafka-configs --alter "
                    f"--entity-type topics --entity-name {resource.name} --add-config {key}={value}"
                )
