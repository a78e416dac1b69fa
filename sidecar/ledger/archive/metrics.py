"""How a run of `sidecar archive` went, for a Prometheus Pushgateway."""

from datetime import datetime
from http.client import HTTPException
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Gauge, pushadd_to_gateway

from sidecar.errors import SidecarError


def push(gateway: str, prefix: str, *, failed: bool, clock: datetime | None = None) -> None:
    """Without a `clock` the gateway keeps the last one, so an archive whose runs fail is seen to fall behind."""
    registry = CollectorRegistry()
    Gauge("provenance_archive_failed", "1 if the last run failed, else 0.", registry=registry).set(failed)
    if clock:
        meaning = "The archive was complete up to this time after the last run that succeeded."
        Gauge("provenance_archive_clock_timestamp_seconds", meaning, registry=registry).set(clock.timestamp())
    try:
        if urlsplit(gateway).scheme not in ("http", "https") or urlsplit(gateway).username:
            raise SidecarError("--push takes an http or https address, with no user name or password")
        pushadd_to_gateway(gateway, "provenance-archive", registry, {"prefix": prefix})
    except (OSError, ValueError, HTTPException) as error:
        raise SidecarError(f"cannot push the metrics to {gateway}: {error}") from None
