"""Bearer tokens: one for sending records, and another for looking them up."""

import hmac

from aiohttp import web

from sidecar.errors import SidecarError


def checked(key: str, token: str | None) -> bytes | None:
    """The token of the setting `key`, if a header can carry it."""
    if token is not None and not (token and token.isascii() and token.isprintable() and token == token.strip()):
        raise SidecarError(f"{key} must be one line of printable ASCII, and not empty")
    return token.encode() if token else None


def is_given(request: web.Request, token: bytes) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return hmac.compare_digest(given.strip().encode(errors="replace"), token) and scheme.lower() == "bearer"
