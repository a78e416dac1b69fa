"""`sidecar load`: sends the reviews in a sample's file to the running sidecar."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.intake.files import read_file
from sidecar.intake.review_keys import EVENT_ID_PREFIX
from sidecar.operate.deployment import Deployment
from sidecar.rules import admission
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import Draw, Outcome
from sidecar.terminal import counted

_MOST_NAMED = 5


class Loaded(Struct):
    reviews: int
    in_ledger: bool
    """Whether the sidecar had read them all when the command stopped waiting."""

    def text(self) -> str:
        later = "" if self.in_ledger else " The sidecar has not read them all yet: see `sidecar status`."
        return f"Sent {counted(self.reviews, 'review')}.{later}"


def load(deployment: Deployment, files: Sequence[Path], wait_s: float) -> Loaded:
    """Send nothing unless every row can be used, since a review that is refused would give its label a gap.

    Other files are refused. Half of a file of routine outcomes would look like silence, while half of a sample is only
    a smaller sample.
    """
    rules, arrivals, refusals = deployment.settings.rulebook(), list[Arrival](), list[Refusal]()
    for file in files:
        for item in read_file(deployment.settings, file, None, int):
            if isinstance(item, Refusal):
                refusals.append(item)
            elif not _is_from_a_sample(item):
                raise SidecarError(f"{file} was not written by `sidecar sample`: give other files to `sidecar replay`")
            elif refusal := admission.objection(rules, item):
                refusals.append(refusal)
            else:
                arrivals.append(item)
    if refusals:
        named = (f"{one.origin.source}, line {one.origin.offset}: {one.detail}" for one in refusals[:_MOST_NAMED])
        raise SidecarError(f"nothing was sent, since {counted(len(refusals), 'row')} cannot be used. {' '.join(named)}")
    if not (reviews := sum(isinstance(one.record, Outcome) for one in arrivals)):
        raise SidecarError("nothing was sent, since no row has its `value` filled in")
    deployment.submit([one.raw for one in arrivals])
    return Loaded(reviews, deployment.catches_up(wait_s))


def _is_from_a_sample(arrival: Arrival) -> bool:
    return isinstance(arrival.record, Draw | Outcome) and (arrival.record.event_id or "").startswith(EVENT_ID_PREFIX)
