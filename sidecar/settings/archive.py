"""`[archive]`: where the ledger's older records are kept, and when the topics let go of them."""

import re
from datetime import timedelta
from pathlib import Path

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from sidecar.errors import SidecarError
from sidecar.settings.base import Duration, File, Section, secret

S3 = "s3://"
_ON_S3 = re.compile(r"s3://[\w.-]+(/(?!\.+(/|$))([\w.=-]|\{prefix\})+)*/?", re.ASCII)


class ArchiveSettings(Section):
    location: str | None = Field(default=None, min_length=1)
    """A folder or `s3://BUCKET/FOLDER`. `{prefix}` stands for `kafka.prefix`."""
    trim_after: Duration | None = None
    """How long an archived record stays on its topic. Without it, nothing is trimmed."""
    current_every: Duration = timedelta(0)
    """How far the archive's clock must have moved before a run brings the current labels up to date."""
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

    def read_keys(self) -> tuple[str | None, str | None]:
        """They are checked only here, so that a worker, which never opens the archive, needs none."""
        key = secret("archive.secret_access_key", self.secret_access_key, self.secret_access_key_file)
        if (self.access_key_id or key or self.endpoint) and not (self.access_key_id and key):
            raise SidecarError("archive: give both access_key_id and secret_access_key. Only AWS itself needs neither")
        return self.access_key_id, key
