"""`sidecar vouch`: declares that a source has reported everything in a span, and shows what that changed."""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.operate import outages, text
from sidecar.operate.deployment import Deployment
from sidecar.operate.quarantine.entries import open_entries
from sidecar.rules.codes import Reason
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.records import OPERATOR_VOUCH
from sidecar.rules.rulebook import PathRules, Rulebook
from sidecar.terminal import counted

_SPANS_SHOWN = 5


@dataclass(frozen=True)
class Claim:
    path: str | None
    source: str
    since: datetime
    until: datetime
    reason: str


class Span(Struct, frozen=True, order=True):
    since: datetime
    until: datetime


class Hole(Struct):
    """A span that has yet to be vouched for, and how many decisions wait for that."""

    since: datetime
    until: datetime
    decisions: int


class Vouched(Struct):
    path: str
    source: str
    since: datetime
    until: datetime
    event_id: str
    reads_silence: bool
    """Whether any target gives this source's silence a value. If none does, a vouch changes no label."""
    gaps_closed: int
    """Decisions whose `feed_outage` entry was open, and is not now."""
    gaps_open: int
    holes: list[Hole]
    """The spans that the open gaps wait for. A decision whose targets need different spans is in none of them."""
    outages_mended: list[Span]
    outages_standing: list[Span]
    """The outages that are still open because they overlap the vouched span but reach beyond it."""
    refused: list[str]
    """The open entries that would have stopped the vouch without `--force`."""
    orphans: int
    """The source's outcomes that have come since the span began, and found no decision."""


def vouch(deployment: Deployment, claim: Claim, *, force: bool, wait_s: float) -> Vouched:
    rules = deployment.settings.rulebook()
    path = path_of(rules, claim)
    check_span(claim)
    deployment.require_these_settings()
    if not deployment.catches_up(wait_s):  # Outcomes that were just sent again may yet be refused.
        raise SidecarError(
            f"nothing was sent, since the sidecar has not caught up in {wait_s:g} s: see `sidecar status`"
        )
    with deployment.ledger() as ledger:
        before = list(open_entries(ledger).values())
        outages_before = outages.standing(outages.declarations(ledger, path, claim.source))
    recent = [entry for entry in before if entry.recorded_time >= claim.since - path.clock_skew]
    refused = [entry for entry in recent if outages.may_hide_a_report(rules, path, claim.source, entry)]
    if refused and not force:
        raise SidecarError(_refusal_message(claim.source, refused))

    event_id = f"{OPERATOR_VOUCH}{uuid.uuid4()}"
    heartbeat = {"type": "heartbeat", "path": path.name, "source": claim.source, "event_id": event_id}
    deployment.submit([heartbeat | {"since": claim.since, "event_time": claim.until, "reason": claim.reason}])
    if not deployment.catches_up(wait_s):
        raise SidecarError(
            f"the heartbeat is stored, and has not taken effect after {wait_s:g} s: it will once the sidecar catches "
            "up, so see `sidecar status`"
        )
    with deployment.ledger() as ledger:
        after = open_entries(ledger)
        declared = outages.declarations(ledger, path, claim.source)
    sent = ("heartbeat", claim.since, claim.until, claim.reason)
    if not any((one.type, one.since, one.event_time, one.reason) == sent for one in declared):
        raise SidecarError("the heartbeat was stored, but it is not in the journal: see `sidecar quarantine list`")

    gaps = _gaps(after.values(), path, claim.source)
    standing = {Span(outages.start_of(one), one.event_time) for one in outages.standing(declared)}
    holes = Counter(Span(entry.since, entry.until) for entry in gaps.values() if entry.since and entry.until)
    return Vouched(
        path=path.name,
        source=claim.source,
        since=claim.since,
        until=claim.until,
        event_id=event_id,
        reads_silence=path.reads_silence(claim.source),
        gaps_closed=len(_gaps(before, path, claim.source).keys() - after.keys()),
        gaps_open=len(gaps),
        holes=[Hole(span.since, span.until, count) for span, count in holes.most_common()],
        outages_mended=sorted({Span(outages.start_of(one), one.event_time) for one in outages_before} - standing),
        outages_standing=sorted(one for one in standing if one.since <= claim.until and one.until >= claim.since),
        refused=[entry.quarantine_id for entry in refused],
        orphans=len(_of_source(recent, Reason.NO_DECISION, path, claim.source)),
    )


def path_of(rules: Rulebook, claim: Claim) -> PathRules:
    if claim.path is not None and claim.path not in rules.paths:
        raise SidecarError(f"the settings have no path {claim.path!r}: they have {', '.join(rules.paths)}")
    paths = [path for path in rules.paths.values() if claim.path in (None, path.name)]
    having = [path for path in paths if claim.source in path.sources]
    if len(having) > 1:
        names = ", ".join(path.name for path in having)
        raise SidecarError(f"the paths {names} all have the source {claim.source!r}: choose with --path")
    if not having:
        sources = ", ".join(sorted({source for path in paths for source in path.sources}))
        where = "the settings declare" if claim.path is None else f"path {claim.path!r} declares"
        raise SidecarError(f"{where} no source {claim.source!r}: choose one of {sources}")
    return having[0]


def check_span(claim: Claim) -> None:
    if claim.since > claim.until:
        raise SidecarError(f"--from {text.exact(claim.since)} is after --to {text.exact(claim.until)}")
    if claim.until > (now := datetime.now(UTC)):
        raise SidecarError(
            f"--to {text.exact(claim.until)} is in the future, which nobody can vouch for: it is {text.moment(now)}"
        )


def _refusal_message(source: str, refused: list[QuarantineEntry]) -> str:
    reasons = text.tally(Counter(entry.reason for entry in refused))
    return (
        f"nothing was sent, since the quarantine has {counted(len(refused), 'open entry', 'open entries')} that "
        f"may hold reports of {source} and that no label knows of: {reasons}, such as {refused[0].quarantine_id}. "
        "Their labels would read silence. Have them sent again or redrive them, then dismiss what is left. If they "
        "are not this source's, or not from this span, give --force"
    )


def _of_source(entries: Iterable[QuarantineEntry], reason: str, path: PathRules, source: str) -> list[QuarantineEntry]:
    return [e for e in entries if (e.reason, e.path, path.source_name(e.source or "")) == (reason, path.name, source)]


def _gaps(entries: Iterable[QuarantineEntry], path: PathRules, source: str) -> dict[str, QuarantineEntry]:
    """The `feed_outage` entries that may wait for this source, by id.

    If a decision's targets need different vouches, its entry names no source, so it is included.
    """
    gaps = (entry for entry in entries if (entry.reason, entry.path) == (Reason.FEED_OUTAGE, path.name))
    return {entry.quarantine_id: entry for entry in gaps if path.source_name(entry.source or source) == source}


def describe(result: Vouched) -> str:
    def span(one: Span | Hole | Vouched) -> str:
        return f"from {text.exact(one.since)} to {text.exact(one.until)}"

    lines = [f"Vouched for {result.source} on path {result.path}, {span(result)}."]
    if result.outages_mended:
        lines.append(f"Mended {counted(len(result.outages_mended), 'outage')}.")
    for outage in result.outages_standing[:_SPANS_SHOWN]:
        lines.append(f"The outage {span(outage)} still stands: one vouch must span it whole.")
    if result.reads_silence or result.gaps_closed:
        lines.append(f"Closed the gap feed_outage on {counted(result.gaps_closed, 'decision')}.")
    else:
        lines.append("No target reads this source's silence, so no label changes.")
    if result.gaps_open:
        lines.append(f"It is still open on {counted(result.gaps_open, 'decision')}:")
        lines += [f"  {hole.decisions:,} for the span {span(hole)}" for hole in result.holes[:_SPANS_SHOWN]]
        if rest := len(result.holes[_SPANS_SHOWN:]):
            lines.append(f"  and {counted(rest, 'more span')}: --json lists them all")
        if several := result.gaps_open - sum(hole.decisions for hole in result.holes):
            lines.append(f"  {several:,} on several targets: see `sidecar quarantine list --reason feed_outage`")
    if result.refused:
        lines.append(f"Passed over {counted(len(result.refused), 'open entry', 'open entries')} in quarantine.")
    if result.orphans:
        lines.append(
            f"{counted(result.orphans, 'outcome')} of this source found no decision. If the ids are wrong, labels "
            "read silence: see `sidecar quarantine list --reason no_decision`."
        )
    return text.screen(lines)
