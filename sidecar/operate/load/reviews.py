"""Sends the reviews in a sample's file. They are not history, so they are recorded now, like any live record."""

from collections.abc import Iterable

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.intake.review_keys import EVENT_ID_PREFIX
from sidecar.operate.deployment import Deployment
from sidecar.rules import admission
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import Draw, Outcome
from sidecar.terminal import counted

_MOST_NAMED = 5


class Reviews(Struct):
    reviews: int
    in_ledger: bool
    """Whether the sidecar had read them all when the command stopped waiting."""

    def text(self) -> str:
        later = "" if self.in_ledger else " The sidecar has not read them all yet: see `sidecar status`."
        return f"Sent {counted(self.reviews, 'review')}.{later}"


def begins_a_sample(arrival: Arrival) -> bool:
    """A sample's file always gives the record of its draw first."""
    return isinstance(arrival.record, Draw) and _is_from_a_sample(arrival)


def mixed_up(file: object) -> SidecarError:
    return SidecarError(f"nothing was sent: load the files of `sidecar sample` apart from others, such as {file}")


def send(deployment: Deployment, items: Iterable[Item], wait_s: float) -> Reviews:
    """Send nothing unless every row can be used, since a review that is refused would give its label a gap."""
    rules, arrivals, refusals = deployment.settings.rulebook(), list[Arrival](), list[Refusal]()
    for item in items:
        if isinstance(item, Refusal):
            refusals.append(item)
        elif not _is_from_a_sample(item):
            raise mixed_up(item.origin.source)
        elif refusal := admission.objection(rules, item):
            refusals.append(refusal)
        else:
            arrivals.append(item)
    if refusals:
        raise SidecarError(f"nothing was sent, since {counted(len(refusals), 'row')} cannot be used. {named(refusals)}")
    if not (reviews := sum(isinstance(one.record, Outcome) for one in arrivals)):
        raise SidecarError("nothing was sent, since no row has its `value` filled in")
    deployment.submit([one.raw for one in arrivals])
    return Reviews(reviews, deployment.catches_up(wait_s))


def named(refusals: list[Refusal]) -> str:
    return " ".join(f"{one.origin.source}, line {one.origin.offset}: {one.detail}" for one in refusals[:_MOST_NAMED])


def _is_from_a_sample(arrival: Arrival) -> bool:
    return isinstance(arrival.record, Draw | Outcome) and (arrival.record.event_id or "").startswith(EVENT_ID_PREFIX)
