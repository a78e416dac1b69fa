"""What an aiokafka client needs to connect: the counterpart of `connection.client_config`."""

import asyncio
import ssl
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from sidecar.errors import SidecarError
from sidecar.kafka.connection import token_cache
from sidecar.settings.kafka import KafkaSettings
from sidecar.settings.tls import client_context


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Asked once for each connection. When its token expires the broker closes it, and aiokafka opens another."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(token_cache(self._kafka).get)).value
        except SidecarError as error:
            raise ConnectionError(str(error)) from None  # aiokafka tries again after an OSError, and stops on others.

    def extensions(self) -> dict[str, str]:
        return self._kafka.oauth_extensions


def connection_options(kafka: KafkaSettings) -> dict[str, Any]:
    options = kafka.aiokafka.model_dump(exclude_none=True) | {
        "bootstrap_servers": [server.strip().rpartition("://")[2] for server in (kafka.bootstrap or "").split(",")],
        "security_protocol": kafka.security_protocol,
    }
    if kafka.security_protocol.endswith("SSL"):
        options["ssl_context"] = _ssl_context(kafka)
    if kafka.uses_sasl:
        options["sasl_mechanism"] = kafka.sasl_mechanism
    if kafka.uses_oauth:
        options["sasl_oauth_token_provider"] = _TokenProvider(kafka)
    elif kafka.uses_sasl:
        options["sasl_plain_username"], options["sasl_plain_password"] = kafka.username, kafka.read_password()
    return options


def _ssl_context(kafka: KafkaSettings) -> ssl.SSLContext:
    context = client_context(kafka.ca_file)
    if kafka.cert_file:
        context.load_cert_chain(kafka.cert_file, kafka.key_file, kafka.librdkafka_options().get("ssl.key.password", ""))
    return context
