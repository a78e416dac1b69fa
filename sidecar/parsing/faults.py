"""The ways in which reading fails. Each message says what to fix."""

from collections.abc import Callable
from typing import Any, Self


class Unavailable(Exception):
    """Something that decoding needs, such as a schema registry, cannot be reached. Try the message again later."""


class Fault(Exception):
    """The input is at fault, and is quarantined with this `reason`."""

    reason: str
    _remains: Callable[[], Any] | None = None

    def leaving(self, remains: Callable[[], Any]) -> Self:
        self._remains = remains
        return self

    def remains(self) -> Any:
        """What can still be read of the input, as a document or a list of them. None if nothing can."""
        return self._remains() if self._remains else None


class Undecodable(Fault):
    reason = "undecodable"


class Invalid(Fault):
    reason = "invalid"


class TooLarge(Fault):
    reason = "too_large"
