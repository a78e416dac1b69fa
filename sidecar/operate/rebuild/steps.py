"""What a rebuild does between the records, at the time `recorded`."""

from datetime import datetime
from enum import Enum
from typing import final

from msgspec import Struct

from sidecar.rules.coverage import Span
from sidecar.rules.messages import Arrival, Refusal


class _Step(Struct, array_like=True, gc=False, kw_only=True):
    recorded: datetime
    raw: bytes = b""


@final
class Proof(_Step, tag=101):
    """An old label, under the same rules, shows how far its sources had reported and that they covered its window.

    The reports themselves may be gone: an erased outcome was one, and so was a version that another had replaced.
    """

    path: str
    window: Span
    heard: tuple[str, ...] = ()
    covered: tuple[tuple[str, int], ...] = ()
    """Each source with its `max_pause` in microseconds."""


@final
class Check(_Step, tag=102):
    """From this time on an old label had a gap, or lacked consent. If the cause was not found, that is carried over."""

    path: str
    decision_id: str
    target: str
    flaw: str


class Lack(Enum):
    """What a rebuild may lack. Each value starts the `detail` of the entry that stands for it."""

    CAUSE = "The old label had a gap, and the old ledger does not hold the record that caused it"
    ORIGINAL = "The old quarantine did not keep a record that may now belong to this label"
    CORRECTION = "An orphan has now joined, and the old ledger does not keep the corrections of an orphan"
    OWNER = "An outcome of this case may belong to a decision that the old ledger does not show"
    MOVED = "An outcome left its old label, and the old ledger does not show what became of it"


@final
class Doubt(_Step, tag=103):
    """Gives labels the gap `unusable_record`, with an entry that an operator can dismiss."""

    path: str
    decision_id: str | None
    case_id: str | None
    target: str | None
    lack: Lack
    if_open: bool = False
    """Only if the decision, or one of the case's, is in the state."""
    if_joined: int | None = None
    """Only if the outcome with this digest has just joined a label."""


@final
class Resolve(_Step, tag=104):
    """An operator closed this entry: by a dismissal if there is a `reason`, and otherwise by a redrive."""

    quarantine_id: str
    event_time: datetime
    reason: str | None
    waits: bool
    """If the entry is not open yet, as under a longer `link_wait`, it is closed once it opens."""


@final
class Loss(_Step, tag=105):
    """An accepted loss of input. Sent through again as an outage, its span would be widened a second time."""

    path: str
    source: str
    span: Span


@final
class Note(_Step, tag=106):
    """An entry of the journal, in `raw`, that is copied as it is."""


@final
class Loaded(_Step, tag=107):
    """The decision came as history, at `tick`. Coverage from before that may say nothing about its outcomes."""

    path: str
    decision_id: str
    tick: int


Step = Arrival | Refusal | Loaded | Proof | Check | Doubt | Resolve | Loss | Note
