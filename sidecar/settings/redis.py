"""`[redis]`: the connection to the state store, directly or through Sentinel."""

from pydantic import SecretStr, field_validator

from sidecar.settings.base import File, Section, secret

_SENTINEL_SCHEMES = ("redis+sentinel://", "rediss+sentinel://")


class RedisSettings(Section):
    url: SecretStr | None = None
    """The URL is treated as a secret, since it may hold a password."""
    password: SecretStr | None = None
    password_file: File | None = None
    ca_file: File | None = None
    sentinel_username: str | None = None
    sentinel_password: SecretStr | None = None
    sentinel_password_file: File | None = None

    @field_validator("url")
    @classmethod
    def _known_scheme(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("redis://", "rediss://", "unix://", *_SENTINEL_SCHEMES)):
            raise ValueError("start it with redis://, rediss://, redis+sentinel://, rediss+sentinel:// or unix://")
        return url

    @property
    def uses_sentinel(self) -> bool:
        return self.url is not None and self.url.get_secret_value().startswith(_SENTINEL_SCHEMES)

    def read_sentinel_password(self) -> str | None:
        return secret("redis.sentinel_password", self.sentinel_password, self.sentinel_password_file)

    def read_password(self) -> str | None:
        return secret("redis.password", self.password, self.password_file)
