"""`[privacy]`: what is kept out of the state and the ledger."""

from typing import Literal

from pydantic import SecretStr

from sidecar.errors import SidecarError
from sidecar.settings.base import File, Section, secret

_SHORTEST_KEY = 32


class PrivacySettings(Section):
    pseudonymise: tuple[Literal["actor", "case_id"], ...] = ()
    key: SecretStr | None = None
    key_file: File | None = None
    accept_key_change: bool = False
    drop_features: bool = False
    redact_quarantine: bool = False

    def read_key(self) -> bytes:
        """The key is read only where pseudonyms are made, so that reading a ledger needs none."""
        key = secret("privacy.key", self.key, self.key_file) or ""
        if len(key) < _SHORTEST_KEY:
            raise SidecarError(
                f"privacy.pseudonymise needs a secret of {_SHORTEST_KEY} characters or more, such as the output of "
                "`openssl rand -hex 32`: give it in privacy.key_file or SIDECAR_PRIVACY__KEY"
            )
        return key.encode()
