"""`sidecar accept-loss`: records that input is lost for good, so that the workers may go on without it."""

import time
from datetime import datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger.clock_reports import InputReport
from sidecar.ledger.finding import find_all
from sidecar.ledger.only import Only
from sidecar.operate import outages, text
from sidecar.operate.deployment import Deployment
from sidecar.rules.advice import vouch_command
from sidecar.rules.ledger import JOURNAL, JournalEntry
from sidecar.runtime.live.losses import AcceptedLoss
from sidecar.runtime.live.meta import Meta
from sidecar.terminal import counted

_POLL_S = 0.5


class Outage(Struct):
    """The span in which a source may have lost outcomes. One vouch for it settles everything lost in the topic."""

    path: str
    source: str
    since: datetime
    until: datetime


class Accepted(Struct):
    topic: str
    partitions: list[int]
    outages: list[Outage]
    may_hold_erasures: bool


def accept_loss(deployment: Deployment, topic: str, reason: str, wait_s: float) -> Accepted:
    kafka = deployment.settings.kafka
    if not kafka.bootstrap:
        raise SidecarError("only input topics can expire, and no Kafka is configured: set kafka.bootstrap")
    all_lost = _lost(deployment)
    if not (lost := [one for one in all_lost if one.topic == topic]):
        others = ", ".join(sorted({one.topic for one in all_lost}))
        hint = f"they report one in {others}" if others else "it takes a running worker to find one"
        raise SidecarError(f"no worker reports a loss in topic {topic}: {hint}")
    before = _declared(deployment, topic)
    accepted = [AcceptedLoss(topic, one.partition, one.topic_id, one.offset, reason) for one in lost]
    with TopicReader(kafka, connect(kafka)) as reader:
        Meta(kafka, reader).accept(accepted)
    deadline, places = time.monotonic() + wait_s, {(one.partition, one.topic_id, one.offset) for one in lost}
    while any((one.partition, one.topic_id, one.offset) in places for one in _inputs(deployment) if one.topic == topic):
        if time.monotonic() > deadline:
            raise SidecarError(
                f"the loss is accepted, and no worker has acted on that after {wait_s:g} s: see `sidecar status`"
            )
        time.sleep(_POLL_S)
    _await_journal(deployment, deadline)
    spans: dict[tuple[str, str], Outage] = {}
    for entry in _declared(deployment, topic):
        if entry not in before and entry.path and entry.source:
            since, until = outages.start_of(entry), entry.event_time
            span = spans.setdefault((entry.path, entry.source), Outage(entry.path, entry.source, since, until))
            span.since, span.until = min(span.since, since), max(span.until, until)
    partitions = sorted(one.partition for one in lost)
    return Accepted(topic, partitions, [spans[name] for name in sorted(spans)], topic == kafka.topic("control"))


def _inputs(deployment: Deployment) -> list[InputReport]:
    return [one for report in deployment.reports() for one in report.inputs]


def _lost(deployment: Deployment) -> list[InputReport]:
    return [one for one in _inputs(deployment) if one.problem and one.problem.is_loss]


def _await_journal(deployment: Deployment, deadline: float) -> None:
    """Wait until each partition has applied every chunk sent to it so far, so that the outages are in the journal."""
    sent = [report.chunks_sent for report in deployment.reports()]
    while not all(
        applied >= to[report.partition]
        for report in deployment.reports()
        for applied, to in zip(report.chunks_applied, sent, strict=False)
    ):
        if time.monotonic() > deadline:
            raise SidecarError(
                "the loss is accepted, but its outages have not all reached the journal yet. "
                "Later, `sidecar quarantine list` gives the vouch that each label with the gap feed_outage needs"
            )
        time.sleep(_POLL_S)


def _declared(deployment: Deployment, topic: str) -> list[JournalEntry]:
    """Whatever their time: an outage is recorded where the clock stood, and another input may hold it there."""
    with deployment.ledger() as ledger:
        lines = (line for _, _, line in find_all(ledger, JOURNAL, Only(types=["outage"])))
        return [entry for line in lines if (entry := ledger.decode(JOURNAL, line, JournalEntry)).topic == topic]


def describe(result: Accepted) -> str:
    partitions = ", ".join(map(str, result.partitions))
    lines = [f"Accepted the loss in topic {result.topic}, partition {partitions}. Reading goes on from what is left."]
    if result.outages:
        lines.append(
            f"Declared an outage of {counted(len(result.outages), 'source')}, so labels whose windows touch it "
            "get the gap feed_outage. Once what a source lost has been sent again, or if it lost nothing, vouch for it:"
        )
    lines += [f"  {vouch_command(one.path, one.source, one.since, one.until)}" for one in result.outages]
    if result.may_hold_erasures:
        lines.append("This topic carries erasures and dismissals: repeat any that were made meanwhile.")
    return text.screen(lines)
