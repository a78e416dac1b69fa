"""The client credentials grant of RFC 6749, section 4.4."""

import base64
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import msgspec

from sidecar.errors import SidecarError
from sidecar.kafka.oauth.tokens import Token
from sidecar.settings.tls import client_context

_TIMEOUT_S = 5
_MAX_BYTES = 1 << 20
_ADVICE = {
    "invalid_client": "check oauth_client_id and oauth_client_secret",
    "invalid_scope": "check oauth_scope",
    "invalid_request": "check oauth_scope and oauth_audience",
    "unauthorized_client": "allow this client the client credentials grant",
    "unsupported_grant_type": "allow this client the client credentials grant",
}


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._~+/-]+=*\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 60
    """A provider need not say. Its token is then taken to be short-lived."""


class _Refusal(msgspec.Struct):
    error: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """The secret goes only to the address that the settings name."""


@dataclass(frozen=True)
class ClientCredentials:
    url: str
    client_id: str
    read_secret: Callable[[], str | None] = field(repr=False)
    """It is called each time, so that a secret in a file can be rotated without a restart."""
    scope: str | None
    audience: str | None
    ca_file: Path | None

    def fetch(self) -> Token:
        asked_at_s = time.time()
        try:
            grant = msgspec.json.decode(self._post(), type=_Grant, strict=False)
        except urllib.error.HTTPError as refusal:
            cause = f"it answered {refusal.code}{_advice(refusal)}"
        except OSError as error:
            cause = str(getattr(error, "reason", None) or error)
        except (http.client.HTTPException, msgspec.DecodeError, ValueError):
            cause = "its answer is not an access token: check oauth_token_url"
        else:
            return Token(grant.access_token, asked_at_s + grant.expires_in)
        raise SidecarError(f"cannot get an access token for Kafka from {self.url}: {cause}")

    def _post(self) -> bytes:
        password = self.read_secret() or ""
        basic = base64.b64encode(f"{quote_plus(self.client_id)}:{quote_plus(password)}".encode()).decode()
        form = {"grant_type": "client_credentials", "scope": self.scope, "audience": self.audience}
        body = urlencode({key: value for key, value in form.items() if value}).encode()
        headers = {"Authorization": f"Basic {basic}", "Accept": "application/json"}
        try:
            handlers: list[urllib.request.BaseHandler] = [
                _NoRedirects(),
                urllib.request.HTTPSHandler(context=client_context(self.ca_file)),
            ]
        except OSError as error:
            raise SidecarError(f"kafka.oauth_ca_file: cannot use {self.ca_file}: {error.strerror}") from None
        if not self.url.startswith("https:"):  # It is on this machine, and a proxy would see the secret.
            handlers.append(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(self.url, body, headers)
        with urllib.request.build_opener(*handlers).open(request, timeout=_TIMEOUT_S) as answer:
            return bytes(answer.read(_MAX_BYTES))


def _advice(refusal: urllib.error.HTTPError) -> str:
    """Only a standard code is repeated, because the rest of an answer may quote the request."""
    try:
        with refusal:
            code = msgspec.json.decode(refusal.read(_MAX_BYTES), type=_Refusal).error
    except (OSError, http.client.HTTPException, msgspec.DecodeError, ValueError):
        return ""
    return f" {code}: {_ADVICE[code]}" if code in _ADVICE else ""
