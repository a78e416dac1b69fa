"""`[kafka]`."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from sidecar.settings.base import File, Section, secret


class KafkaSettings(Section):
    bootstrap: str | None = None
    prefix: str = Field(default="provenance", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(default=6, ge=1, le=256)
    replication: int | None = Field(default=None, ge=1, le=32)
    create_topics: bool = True
    session_timeout_s: float = Field(default=20, ge=1, le=300)
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str | None = None
    password: SecretStr | None = None
    password_file: File | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.uses_sasl and not (self.username and (self.password or self.password_file)):
            raise ValueError(f"{self.security_protocol} needs username, and password or password_file")
        return self

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def read_password(self) -> str | None:
        return secret("kafka.password", self.password, self.password_file)

    def client_config(self) -> dict[str, str | int | float | bool]:
        """What every confluent-kafka client needs to connect."""
        config = {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": self.security_protocol,
            "ssl.ca.location": self.ca_file,
            "ssl.certificate.location": self.cert_file,
            "ssl.key.location": self.key_file,
        }
        if self.uses_sasl:
            config["sasl.mechanism"] = self.sasl_mechanism
            config["sasl.username"], config["sasl.password"] = self.username, self.read_password()
        return {key: str(value) for key, value in config.items() if value is not None}
