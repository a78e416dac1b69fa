"""The HTTP intake alone: it checks records and passes them to Kafka, and keeps no state."""

import logging

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from sidecar.errors import SidecarError
from sidecar.runtime.http.kafka_sink import KafkaSink
from sidecar.runtime.http.server import serving, stop_signal
from sidecar.runtime.metrics import InputMetrics
from sidecar.settings import Settings

_log = logging.getLogger(__name__)


async def capture(settings: Settings) -> None:
    if not settings.kafka.bootstrap:
        raise SidecarError(
            "capture passes records to Kafka: set kafka.bootstrap (or SIDECAR_KAFKA__BOOTSTRAP), "
            "or use `sidecar run`, which needs none"
        )
    stop, registry = stop_signal(), CollectorRegistry()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=registry)
    registry.register(inputs := InputMetrics())
    async with (
        KafkaSink(settings) as sink,
        serving(settings, registry, sink.health, sink.readiness, sink, count=inputs.add),
    ):
        _log.info("capturing", extra={"listen": settings.http.listen})
        await stop.wait()
