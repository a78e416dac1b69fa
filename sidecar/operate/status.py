"""`sidecar status`: the ledger's clock, what holds it back, the lag of each input, and the labels on hold."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.join.loads import Load
from sidecar.kafka.broker_clock import describe_offset
from sidecar.ledger.clock_reports import ClockReport, InputReport, ledger_clock
from sidecar.ledger.folder.manifest import MANIFEST, read_manifest
from sidecar.operate import text
from sidecar.operate.deployment import Deployment
from sidecar.operate.holds import listing
from sidecar.runtime.embedded.storage import peek_checkpoint
from sidecar.terminal import counted

_CURRENT = timedelta(seconds=15)
"""A clock, an input or a report that is no older than this is keeping up."""
_NEVER = datetime.min.replace(tzinfo=UTC)
LOST_LOAD = (
    "a load whose records were deleted before all were applied: run `sidecar load --replace` with the same files"
)


class Input(Struct):
    topic: str
    partitions: int
    read_up_to: datetime | None
    lag: int


class Loading(Struct):
    """A load that has yet to take effect."""

    records: int
    read: int
    is_lost: bool


class Status(Struct):
    ledger: str
    clock: datetime | None
    delay_seconds: float | None
    """None for a ledger that does not follow the time of day."""
    held_back_by: str | None
    same_rules: bool | None
    """Whether the ledger was last written under the same rules as the given settings have."""
    inputs: list[Input] = []
    log_lag: int | None = None
    open_decisions: int | None = None
    unrevised_decisions: int | None = None
    """How many the sweep has yet to revise after a change of rules. None for a ledger that has no state."""
    holds: list[listing.Held] | None = []
    """None if the journal cannot be read."""
    loads: list[Loading] = []


def status(deployment: Deployment) -> Status:
    now, digest = datetime.now(UTC), deployment.settings.rulebook().digest
    if deployment.folder is None:
        found = of_reports(f"topics {deployment.settings.kafka.topic('*')}", deployment.reports(), digest, now)
        found.holds = None
        with suppress(SidecarError), deployment.ledger() as ledger:  # The rest is most needed when something is down.
            found.holds = listing.in_force(ledger) if ledger.clock else []
        return found
    with deployment.ledger() as ledger:
        manifest = read_manifest(deployment.folder) if (deployment.folder / MANIFEST).exists() else None
        found = Status(ledger.name, ledger.clock, None, None, manifest.rules == digest if manifest else None)
        found.holds = listing.in_force(ledger)
    if deployment.has_state and manifest:
        found.unrevised_decisions = manifest.unrevised_decisions
    if deployment.has_state and found.clock:
        found.delay_seconds = (now - found.clock).total_seconds()
        found.loads = _under_way(peek_checkpoint(deployment.folder).loads, found.clock)
        written = datetime.fromtimestamp((deployment.folder / MANIFEST).stat().st_mtime, UTC)
        if found.loads and now - written <= _CURRENT:
            found.held_back_by = _held_by(found.loads)
        elif now - found.clock > _CURRENT:
            found.held_back_by = "the embedded sidecar, which is stopped or stuck"
    return found


def of_reports(name: str, reports: list[ClockReport], digest: str, now: datetime) -> Status:
    clock = ledger_clock(reports)
    by_topic: defaultdict[str, list[InputReport]] = defaultdict(list)
    for report in reports:
        for one in report.inputs:
            by_topic[one.topic].append(one)
    return Status(
        ledger=name,
        clock=clock,
        delay_seconds=(now - clock).total_seconds() if clock else None,
        held_back_by=_reported_problem(reports, now)
        or (None if clock and now - clock <= _CURRENT else _cause_of_delay(reports, now)),
        same_rules=all(report.rules == digest for report in reports) if reports else None,
        inputs=[
            Input(topic, sum(p.partition >= 0 for p in parts), _least_read(parts).read_up_to, sum(p.lag for p in parts))
            for topic, parts in sorted(by_topic.items())
        ],
        log_lag=sum(report.log_lag for report in reports),
        open_decisions=sum(report.open_decisions for report in reports),
        unrevised_decisions=sum(report.unrevised_decisions for report in reports) if reports else None,
        loads=_loads_in(reports),
    )


def _loads_in(reports: list[ClockReport]) -> list[Loading]:
    return _under_way([load for report in reports for load in report.loads], ledger_clock(reports))


def _under_way(loads: list[Load], clock: datetime | None) -> list[Loading]:
    return [Loading(load.commit.records, load.records, load.is_lost) for load in loads if not load.is_over(clock)]


def _held_by(loads: list[Loading]) -> str:
    return LOST_LOAD if any(load.is_lost for load in loads) else "a load, until all of it is applied"


def _least_read(inputs: list[InputReport]) -> InputReport:
    return min(inputs, key=lambda one: (one.read_up_to or _NEVER, -one.lag))


def _reported_problem(reports: list[ClockReport], now: datetime) -> str | None:
    """The problem that a worker itself reports, if any.

    A worker with a wrong clock also dates its report wrongly, so that problem counts however old the report looks.
    """
    for report in reports:
        if report.clock_offset_s is not None:
            return f"the worker of partition {report.partition}, since {describe_offset(report.clock_offset_s)}"
    inputs = [one for report in reports if now - report.written_time <= _CURRENT for one in report.inputs]
    if blocked := [one for one in inputs if one.problem]:
        slowest = _least_read(blocked)
        return slowest.problem and slowest.problem.describe(slowest.topic, slowest.partition)
    if any(load.is_lost for load in _loads_in(reports)):
        return LOST_LOAD
    if (clock := ledger_clock(reports)) and clock - now > _CURRENT:
        return f"nothing, but the clock of this machine is {text.span(clock - now)} behind the ledger's"
    return None


def _cause_of_delay(reports: list[ClockReport], now: datetime) -> str:
    """Name what holds the clock back. Silent workers come first, since their reports on the inputs are stale."""
    if not reports:
        return "the workers: none has reported yet"
    fresh = {report.partition for report in reports if now - report.written_time <= _CURRENT}
    if not fresh:
        last = max(report.written_time for report in reports)
        return f"the workers: none has reported for {text.span(now - last)}, and the lag shown is from then"
    if silent := [str(number) for number in range(reports[0].partitions) if number not in fresh]:
        return f"partition {', '.join(silent)} of the join: its worker is down, restoring or rebalancing"
    inputs = [one for report in reports for one in report.inputs]
    if inputs and now - ((slowest := _least_read(inputs)).read_up_to or _NEVER) > _CURRENT:
        read = f"read up to {text.moment(slowest.read_up_to)}" if slowest.read_up_to else "not read yet"
        behind = f"{counted(slowest.lag, 'offset')} behind" if slowest.lag else "with no lag known: has it a leader?"
        return f"topic {slowest.topic} partition {slowest.partition}, {read}, {behind}"
    if loads := _loads_in(reports):
        return _held_by(loads)
    busiest = max(reports, key=lambda report: (report.log_lag, now - (report.clock or _NEVER)))
    return f"partition {busiest.partition} of the join, with {counted(busiest.log_lag, 'offset')} of its log to go"


def describe(found: Status) -> str:
    clock = text.moment(found.clock) if found.clock else "none yet"
    if found.delay_seconds is not None:
        clock += f", {text.span(timedelta(seconds=found.delay_seconds))} behind the time of day"
    rows = {"Ledger": found.ledger, "Clock": clock}
    if found.held_back_by or found.delay_seconds is not None:
        rows["Held back by"] = found.held_back_by or "nothing"
    if found.same_rules is not None:
        rows["Rules"] = "those of these settings" if found.same_rules else "not those of these settings"
    if left := found.unrevised_decisions:
        rows["Sweep"] = f"{counted(left, 'decision')} still to revise under the new rules"
    elif left == 0:
        rows["Sweep"] = "nothing left to revise"
    if found.loads:
        done, records = sum(load.read for load in found.loads), sum(load.records for load in found.loads)
        writing = ", and labels are being written" if done == records else ""
        rows["Load"] = f"{done:,} of {counted(records, 'record')} read{writing}"
    if found.open_decisions is not None:
        rows["Open decisions"], rows["Log lag"] = f"{found.open_decisions:,}", f"{found.log_lag:,}"
    lines = [f"{name:<16}{value}" for name, value in rows.items()]
    if found.inputs:
        row = f"{{:<{max(len(one.topic) for one in found.inputs)}}}  {{:>10}}  {{:<20}}  {{:>12}}".format
        lines += ["", row("Input", "partitions", "read up to", "lag")]
        for one in found.inputs:
            read = text.moment(one.read_up_to) if one.read_up_to else "-"
            lines.append(row(one.topic, one.partitions, read, f"{one.lag:,}"))
    if found.holds is None:
        lines += ["", "The holds are not shown, since the journal cannot be read: `sidecar hold` says why."]
    elif found.holds:
        lines += ["", *listing.lines(found.holds)]
    return text.screen(lines)
