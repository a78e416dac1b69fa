"""`[http]`: where the server listens, its tokens, and its limits on requests."""

from ipaddress import ip_address

from pydantic import Field, SecretStr, field_validator

from sidecar.settings.base import File, Section, secret


class HttpSettings(Section):
    listen: str = "127.0.0.1:9464"
    token: SecretStr | None = None
    token_file: File | None = None
    lookup_token: SecretStr | None = None
    lookup_token_file: File | None = None
    allow_anonymous: bool = False
    max_body_bytes: int = Field(default=8 << 20, ge=1024, le=16 << 20)
    max_records: int = Field(default=10_000, ge=1, le=100_000)
    max_pending_bytes: int = Field(default=32 << 20, ge=1024)
    max_connections: int = Field(default=512, ge=8, le=10_000)
    timeout_s: float = Field(default=10, ge=1, le=300)
    idle_timeout_s: float = Field(default=75, ge=1, le=86_400)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or not port.isascii() or not port.isdigit() or len(port) > 5 or int(port) > 65535:
            raise ValueError('write it as host:port, such as "127.0.0.1:9464"')
        return listen

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @property
    def url(self) -> str:
        """Where a command on the same machine finds the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def on_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def read_token(self) -> str | None:
        return secret("http.token", self.token, self.token_file)

    def read_lookup_token(self) -> str | None:
        return secret("http.lookup_token", self.lookup_token, self.lookup_token_file)
