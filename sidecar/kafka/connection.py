"""What a confluent-kafka client needs to connect and sign in."""

from functools import partial
from typing import Any

from sidecar.kafka.oauth.msk import MskIam
from sidecar.kafka.oauth.oidc import ClientCredentials
from sidecar.kafka.oauth.tokens import TokenCache, shared_cache
from sidecar.settings.kafka import KafkaSettings


def client_config(kafka: KafkaSettings) -> dict[str, Any]:
    """With OAUTHBEARER, the first call gets a token, so that wrong credentials are reported with their cause."""
    named = {
        "bootstrap.servers": kafka.bootstrap,
        "security.protocol": kafka.security_protocol,
        "sasl.mechanism": kafka.sasl_mechanism if kafka.uses_sasl else None,
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.cert_file,
        "ssl.key.location": kafka.key_file,
    }
    config: dict[str, Any] = kafka.librdkafka_options()
    if kafka.uses_oauth:
        token_cache(kafka).check()
        config["oauth_cb"] = partial(_oauth_callback, kafka)
    elif kafka.uses_sasl:
        named["sasl.username"], named["sasl.password"] = kafka.username, kafka.read_password()
    return config | {key: str(value) for key, value in named.items() if value is not None}


def token_cache(kafka: KafkaSettings) -> TokenCache:
    if kafka.aws_region:
        return shared_cache(MskIam(kafka.aws_region))
    assert kafka.oauth_token_url and kafka.oauth_client_id
    return shared_cache(
        ClientCredentials(
            kafka.oauth_token_url,
            kafka.oauth_client_id,
            kafka.read_client_secret,
            kafka.oauth_scope,
            kafka.oauth_audience,
            kafka.oauth_ca_file,
        )
    )


def _oauth_callback(kafka: KafkaSettings, _: str | None) -> tuple[str, float, str, dict[str, str]]:
    """From 2.13, confluent-kafka calls this on a thread of its own, so a client need not poll to stay signed in."""
    token = token_cache(kafka).get()
    return token.value, token.expires_at_s, kafka.oauth_client_id or "", kafka.oauth_extensions
