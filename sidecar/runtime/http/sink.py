"""Where the HTTP intake puts what it has read."""

from typing import Protocol

from sidecar.rules.messages import Item


class NotStored(Exception):
    """Some of the records may have been stored and some not. The sender is to send them all again."""


class Sink(Protocol):
    takes_control: bool
    """True for a sink with no Kafka behind it. The server then takes operators' erasures and resolutions too."""

    async def store(self, items: list[Item]) -> None:
        """Return once a crash could lose none of them, or raise `NotStored`. An arrival's `raw` is a native record."""
