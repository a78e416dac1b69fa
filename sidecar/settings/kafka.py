"""`[kafka]`: the brokers, how to sign in to them, and the names and partitions of the sidecar's topics."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from sidecar.settings.base import File, Section, secret
from sidecar.settings.kafka_options import AiokafkaOptions, LibrdkafkaOptions, SaslExtensions


class KafkaSettings(Section):
    bootstrap: str | None = None
    prefix: str = Field(default="provenance", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(default=6, ge=1, le=256)
    replication: int | None = Field(default=None, ge=1, le=32)
    create_topics: bool = True
    compression: Literal["zstd", "lz4", "gzip", "snappy", "none"] = "zstd"
    session_timeout_s: float = Field(default=20, ge=1, le=300)
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "SCRAM-SHA-512"
    username: str | None = None
    password: SecretStr | None = None
    password_file: File | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    oauth_token_url: str | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    oauth_client_secret_file: File | None = None
    oauth_scope: str | None = None
    oauth_audience: str | None = None
    oauth_extensions: SaslExtensions = Field(default={})
    oauth_ca_file: File | None = None
    aws_region: str | None = Field(default=None, pattern=r"^[a-z]+(-[a-z]+)+-[0-9]+$")
    librdkafka: LibrdkafkaOptions = Field(default={})
    aiokafka: AiokafkaOptions = AiokafkaOptions()

    @field_validator("oauth_token_url")
    @classmethod
    def _safe_for_a_secret(cls, text: str) -> str:
        url = urlsplit(text)
        if "@" in url.netloc:
            raise ValueError("leave credentials out of it, since it is logged: use oauth_client_secret")
        local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
        if not (local or (url.scheme == "https" and url.hostname)):
            raise ValueError("start it with https://, then the host. Only localhost may use http://")
        return url.geturl()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        oidc_keys = [key for key, value in self if key.startswith("oauth_") and value]
        if self.uses_oauth:
            self._check_token_source(oidc_keys)
        elif oidc_keys or self.aws_region:
            key = oidc_keys[0] if oidc_keys else "aws_region"
            raise ValueError(f'{key} needs security_protocol = "SASL_SSL" and sasl_mechanism = "OAUTHBEARER"')
        elif self.uses_sasl and not (self.username and (self.password or self.password_file)):
            raise ValueError(f"{self.security_protocol} needs username, and password or password_file")
        if (timeout_ms := self.aiokafka.request_timeout_ms) and timeout_ms <= self.session_timeout_s * 1000:
            raise ValueError("aiokafka.request_timeout_ms must be longer than session_timeout_s, as a rebalance may be")
        return self

    def _check_token_source(self, oidc_keys: list[str]) -> None:
        has_secret = self.oauth_client_secret or self.oauth_client_secret_file
        if self.aws_region and oidc_keys:
            raise ValueError(f"give aws_region for Amazon MSK or {oidc_keys[0]} for OIDC, not both")
        if not (self.aws_region or (self.oauth_token_url and self.oauth_client_id and has_secret)):
            raise ValueError(
                "the mechanism OAUTHBEARER needs oauth_token_url, oauth_client_id, and oauth_client_secret or "
                "oauth_client_secret_file. For Amazon MSK it needs only aws_region"
            )

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.sasl_mechanism == "OAUTHBEARER"

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def read_password(self) -> str | None:
        return secret("kafka.password", self.password, self.password_file)

    def read_client_secret(self) -> str | None:
        return secret("kafka.oauth_client_secret", self.oauth_client_secret, self.oauth_client_secret_file)

    def librdkafka_options(self) -> dict[str, str]:
        return {key: value.get_secret_value() for key, value in self.librdkafka.items()}
