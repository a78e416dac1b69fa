"""The ways in which reading fails. Each message says what to fix."""

from collections.abc import Callable
from typing import Any, Self

from sidecar.rules.codes import Reason


class Unavailable(Exception):
    """Something that decoding needs, such as a schema registry, cannot be reached. Try the message again later."""


class Fault(Exception):
    """The input is at fault, and is quarantined with this `reason`."""

    reason: Reason
    _read_partially: Callable[[], Any] | None = None

    def with_partial_content(self, read: Callable[[], Any]) -> Self:
        """Attach a function that reads the undamaged part of the input. It runs only if that part is asked for."""
        self._read_partially = read
        return self

    def partial_content(self) -> Any:
        """What can still be read of the input, as a document or a list of them. None if nothing can."""
        return self._read_partially() if self._read_partially else None


class Undecodable(Fault):
    reason = Reason.UNDECODABLE


class Invalid(Fault):
    reason = Reason.INVALID


class TooLarge(Fault):
    reason = Reason.TOO_LARGE
