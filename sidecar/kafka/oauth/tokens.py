"""One access token for all the Kafka clients of a process, renewed once half of its life has gone."""

import functools
import logging
import threading
import time
from dataclasses import dataclass, field
from typing import Protocol

from sidecar.errors import SidecarError

_log = logging.getLogger(__name__)
_RETRY_S = 2


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires_at_s: float


class TokenSource(Protocol):
    def fetch(self) -> Token:
        """Get a new token, or raise a SidecarError that holds no secret."""

    def __hash__(self) -> int: ...


class TokenCache:
    """Safe to call from any thread."""

    def __init__(self, source: TokenSource) -> None:
        self._source, self._lock = source, threading.Lock()
        self._token: Token | None = None
        self._renew_at_s = 0.0
        self._failure = "the access token for Kafka expired as soon as it was issued"

    def get(self) -> Token:
        """While renewal fails, the old token serves until it expires. Then this raises SidecarError."""
        with self._lock:
            if self._token is None:
                self._renew()
            elif time.time() >= self._renew_at_s:
                try:
                    self._renew()
                except SidecarError as error:
                    self._failure, self._renew_at_s = str(error), time.time() + _RETRY_S
                    _log.warning("cannot renew the access token for Kafka", extra={"cause": self._failure})
            if self._token is None or self._token.expires_at_s <= time.time():
                raise SidecarError(self._failure)
            return self._token

    def check(self) -> None:
        """Raise if there has never been a token and none can be had. Any later failure is an outage, to wait out."""
        if self._token is None:
            self.get()

    def _renew(self) -> None:
        self._token = self._source.fetch()
        self._renew_at_s = (time.time() + self._token.expires_at_s) / 2


@functools.cache
def shared_cache(source: TokenSource) -> TokenCache:
    return TokenCache(source)
