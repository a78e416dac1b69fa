"""`[archive]`: where the ledger's older records are kept, and when the topics let go of them."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from sidecar.settings.base import Duration, File, Section, secret

S3 = "s3://"
_ON_S3 = re.compile(r"s3://[\w.-]+(/(?!\.+(/|$))([\w.=-]|\{prefix\})+)*/?", re.ASCII)


class ArchiveSettings(Section):
    location: str | None = Field(default=None, min_length=1)
    """A folder or `s3://BUCKET/FOLDER`. `{prefix}` stands for `kafka.prefix`."""
    trim_after: Duration | None = None
    """How long an archived record stays on its topic. Without it, nothing is trimmed."""
    endpoint: str | None = Field(default=None, pattern=r"^https?://[^/@\s]+/?$")
    region: str = "us-east-1"
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    secret_access_key_file: File | None = None

    @field_validator("location")
    @classmethod
    def _folder_or_bucket(cls, location: str, info: ValidationInfo) -> str:
        if "://" not in location:
            return str(Path((info.context or {}).get("folder", ""), location))
        if not _ON_S3.fullmatch(location):
            raise ValueError("give a folder, or s3://BUCKET/FOLDER with only letters, digits and . _ - = in the names")
        return location.rstrip("/")

    @model_validator(mode="after")
    def _keys_are_whole(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key or self.secret_access_key_file):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        if self.endpoint and not self.access_key_id:
            raise ValueError("an endpoint needs access_key_id and secret_access_key")
        return self

    def read_secret_access_key(self) -> str | None:
        return secret("archive.secret_access_key", self.secret_access_key, self.secret_access_key_file)
