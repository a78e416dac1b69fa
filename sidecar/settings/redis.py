"""`[redis]`."""

from pydantic import SecretStr, field_validator

from sidecar.settings.base import File, Section, secret


class RedisSettings(Section):
    url: SecretStr | None = None
    """It may hold a password."""
    password: SecretStr | None = None
    password_file: File | None = None
    ca_file: File | None = None

    @field_validator("url")
    @classmethod
    def _known_scheme(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("start it with redis://, rediss:// or unix://")
        return url

    def read_password(self) -> str | None:
        return secret("redis.password", self.password, self.password_file)
