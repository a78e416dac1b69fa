"""What the start of a worker, or `sidecar check --live`, has to say about one thing."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    UNCHECKED = "unchecked"
    WARNING = "warning"
    PROBLEM = "problem"
    """A worker would not start, or could not do its work."""


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
