"""A record's head: the few fields by which readers choose records. Decoding it skips the other fields."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from sidecar.rules.ledger import FORMAT

Time = Annotated[datetime, Meta(tz=True)]
Name = tuple[str | None, str | None]
"""A path, and the id of a decision or a case."""


class Head(Struct, gc=False):
    path: str | None = None
    decision_id: str | None = None
    case_id: str | None = None
    target: str | None = None
    revision: int = 0
    recorded_time: Time | None = None
    type: str | None = None
    ineligible: tuple[str, ...] = ()
    retracted: bool = False
    format: int = FORMAT


class LabelHead(Head, kw_only=True):
    path: str
    decision_id: str
    target: str
    revision: Annotated[int, Meta(ge=0, le=2**62)]
    recorded_time: Time
