"""Which quarantined records can be sent again without making a wrong label.

A label made from some of a case's records, while the rest sit in quarantine, would look right and be wrong:
silence would stand in for the outcome left behind. So the entries of one decision or case go together or not at all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from sidecar.intake.reader import Reader
from sidecar.ledger import Ledger
from sidecar.ledger.finding import find_in_order
from sidecar.ledger.only import Only, ids_in
from sidecar.operate import outages
from sidecar.operate.deployment import Deployment, Name
from sidecar.operate.quarantine.entries import add_originals
from sidecar.operate.quarantine.redrive_candidates import RedriveCandidate, case_named_by, makes_decision, read_again
from sidecar.rules.codes import EntrySubject, Reason
from sidecar.rules.ledger import LABELS, QuarantineEntry
from sidecar.rules.messages import Arrival
from sidecar.rules.records import Heartbeat, Outage, Outcome
from sidecar.rules.rulebook import Rulebook

_GAP = "A gap is no record to send. It heals by itself when what is missing comes."
_WAITING = "It has no decision to join. For `keep` after it came, it heals by itself when what is missing comes."
_FORGOTTEN = "A decision that it bears on has been forgotten after keep, with the records that it held."
_OVER_AN_OUTAGE = (
    "Sent now, it would mend an outage that was declared after it: use `sidecar vouch` once that is made good."
)
_OVER_A_REPORT = "It would vouch for a report of its source that stays in quarantine: redrive or dismiss {} first."


class _DeclaredOutage(NamedTuple):
    since: datetime
    until: datetime
    recorded: datetime


def plan(
    deployment: Deployment,
    ledger: Ledger,
    entries: Collection[QuarantineEntry],
    chosen: Collection[QuarantineEntry],
    now: datetime,
) -> list[RedriveCandidate]:
    """Return a candidate for each chosen entry, and for each other open entry that must be sent with them."""
    rules, reader = deployment.settings.rulebook(), Reader(deployment.settings)
    records = [entry for entry in entries if entry.subject == EntrySubject.RECORD]
    add_originals(ledger, records)
    groups = list(_groups([read_again(entry, reader, rules, now) for entry in records]))
    ids = {entry.quarantine_id for entry in chosen}
    wanted = _with_earlier_reports(rules, groups, ids)
    known = _KnownDecisions(
        deployment, ledger, {name for group in wanted for candidate in group for name in candidate.names()}
    )
    for group in wanted:
        _judge(group, known)
    sendable = _sendable(candidate for group in wanted for candidate in group)
    _hold_false_heartbeats(rules, ledger, sendable, [entry for group in groups for entry in _left_behind(group)])
    candidates = [
        candidate
        for group in wanted
        for candidate in group
        if not candidate.kept_because or candidate.entry.quarantine_id in ids
    ]
    return candidates + [
        RedriveCandidate(entry).keep_open(_GAP) for entry in chosen if entry.subject == EntrySubject.GAP
    ]


def _groups(candidates: list[RedriveCandidate]) -> Iterator[list[RedriveCandidate]]:
    """Group the candidates that share a decision or a case, directly or through other candidates."""
    sharing: defaultdict[Name, list[RedriveCandidate]] = defaultdict(list)
    for candidate in candidates:
        for name in candidate.names():
            sharing[name].append(candidate)
    seen = set()
    for first in candidates:
        if first not in seen:
            seen.add(first)
            group = [first]
            for member in group:
                for other in [other for name in member.names() for other in sharing.pop(name, ())]:
                    if other not in seen:
                        seen.add(other)
                        group.append(other)
            yield group


def _with_earlier_reports(
    rules: Rulebook, groups: list[list[RedriveCandidate]], ids: set[str]
) -> list[list[RedriveCandidate]]:
    """Return the groups with a chosen entry, and the groups that must be sent with them.

    An outcome or heartbeat shows that its source was alive before it, so the source's earlier reports must go too, or
    they would be read as silence. So must every outage on the same paths, which can only add gaps.
    """

    def reports(group: list[RedriveCandidate]) -> Iterator[tuple[Name, datetime]]:
        for one in (arrival for candidate in group if not candidate.kept_because for arrival in candidate.arrivals):
            if isinstance(record := one.record, (Outcome, Heartbeat)):
                path = rules.paths[one.path]
                if any(path.source_name(record.source) in target.silent for target in path.targets.values()):
                    yield (one.path, path.source_name(record.source)), record.event_time

    def arrivals(at: int) -> list[Arrival]:
        return [one for candidate in _sendable(groups[at]) for one in candidate.arrivals]

    taken = {at for at, group in enumerate(groups) if any(candidate.entry.quarantine_id in ids for candidate in group)}
    added, heard = taken, dict[Name, datetime]()
    while added:
        for feed, time in (report for at in added for report in reports(groups[at])):
            heard[feed] = max(time, heard.get(feed, time))
        paths = {one.path for at in added for one in arrivals(at)}
        added = {
            at
            for at, group in enumerate(groups)
            if at not in taken
            and (
                any(feed in heard and time <= heard[feed] for feed, time in reports(group))
                or any(type(one.record) is Outage and one.path in paths for one in arrivals(at))
            )
        }
        taken = taken | added
    return [groups[at] for at in sorted(taken)]


def _hold_false_heartbeats(
    rules: Rulebook, ledger: Ledger, sendable: list[RedriveCandidate], left_behind: list[QuarantineEntry]
) -> None:
    """Keep back each vouching heartbeat that was true when it came, but would be false if it were recorded now.

    That is so if an outage was declared after it, or if one of the source's reports stays in quarantine.
    """
    feeds: defaultdict[Name, list[tuple[RedriveCandidate, Heartbeat | Outage]]] = defaultdict(list)
    for candidate in sendable:
        for one in candidate.arrivals:
            if isinstance(one.record, (Heartbeat, Outage)):
                feeds[one.path, rules.paths[one.path].source_name(one.record.source)].append((candidate, one.record))
    for (name, source), sent in feeds.items():
        path = rules.paths[name]
        standing = outages.standing(outages.declarations(ledger, path, source))
        declared = [_DeclaredOutage(outages.start_of(one), one.event_time, one.recorded_time) for one in standing]
        declared += [
            _DeclaredOutage(one.since, one.event_time, candidate.entry.recorded_time)
            for candidate, one in sent
            if type(one) is Outage
        ]
        doubts = (entry for entry in left_behind if outages.may_hide_a_report(rules, path, source, entry))
        last = max(doubts, key=lambda entry: entry.recorded_time, default=None)
        for candidate, beat in sent:
            if type(beat) is Heartbeat and beat.since:
                came = candidate.entry.recorded_time
                if any(
                    beat.since <= one.since and one.until <= beat.event_time and came <= one.recorded
                    for one in declared
                ):
                    candidate.keep_open(_OVER_AN_OUTAGE)
                elif last and last.recorded_time >= beat.since:
                    candidate.keep_open(_OVER_A_REPORT.format(last.quarantine_id))


def _left_behind(group: list[RedriveCandidate]) -> list[QuarantineEntry]:
    """The outages that stay in quarantine, and the outcomes that stay although their decision does not."""
    decision_stays = any(candidate.kept_because and candidate.entry.record_type == "decision" for candidate in group)
    held = (candidate for candidate in group if candidate.kept_because)
    return [
        candidate.entry
        for candidate in held
        if candidate.entry.record_type == "outage" or (candidate.loses_outcome and not decision_stays)
    ]


class _KnownDecisions:
    """What the ledger and the state say of the decisions with these ids or cases."""

    def __init__(self, deployment: Deployment, ledger: Ledger, names: set[Name]) -> None:
        self.targets: defaultdict[Name, set[str | None]] = defaultdict(set)
        cases: dict[Name, Name] = {}
        for _, head, _ in find_in_order(ledger, LABELS, Only(decisions=ids_in(names), cases=ids_in(names))):
            path = head.path or ""
            decision, case = (path, head.decision_id or ""), (path, head.case_id or "")
            if decision in names or case in names:
                self.targets[decision].add(head.target)
                cases[decision] = case
        states = deployment.states(names | set(cases)) if names else {}
        self.in_state = {name for name, state in states.items() if state.membership}
        self.forgotten = set(cases) - self.in_state
        self.cases_in_state = {
            (name[0], state.membership.case_id) for name, state in states.items() if state.membership
        }
        self.forgotten_cases = {cases[name] for name in self.forgotten}


def _judge(group: list[RedriveCandidate], known: _KnownDecisions) -> None:
    for candidate in _sendable(group):
        _check(candidate, known)
    if lost := next((candidate for candidate in group if candidate.loses_outcome), None):
        for candidate in _sendable(group):
            candidate.keep_open(f"An outcome of the same decision or case cannot be sent (reason {lost.entry.reason}).")
    if all(candidate.is_orphan for candidate in _sendable(group)):
        for candidate in _sendable(group):
            if not (candidate.entry.reason == Reason.NO_DECISION and _has_decision(candidate, known)):
                candidate.keep_open(_WAITING)


def _sendable(group: Iterable[RedriveCandidate]) -> list[RedriveCandidate]:
    return [candidate for candidate in group if not candidate.kept_because]


def _check(candidate: RedriveCandidate, known: _KnownDecisions) -> None:
    for one in candidate.arrivals:
        decision, case = (one.path, one.decision_id or ""), (one.path, case_named_by(one) or one.own_case or "")
        if decision in known.forgotten:
            candidate.keep_open(_FORGOTTEN, loses_outcome=False)
        elif (
            makes_decision(one)
            and decision not in known.in_state
            and not known.forgotten_cases.isdisjoint(candidate.names())
        ):
            candidate.keep_open(_FORGOTTEN)  # The outcomes of its case may have gone with the other.
        elif one.decision_id is None and case in known.forgotten_cases and case not in known.cases_in_state:
            candidate.keep_open(_FORGOTTEN, loses_outcome=False)
        elif isinstance(one.record, Outcome) and one.record.target not in known.targets.get(
            decision, {one.record.target}
        ):
            candidate.keep_open(
                "Its decision was first seen without this target, so has no such label.", loses_outcome=False
            )


def _has_decision(candidate: RedriveCandidate, known: _KnownDecisions) -> bool:
    """Whether the orphan's decision now exists. If so, the join had dropped the orphan, or it would have healed."""
    entry = candidate.entry
    if entry.decision_id is not None:
        return (entry.path, entry.decision_id) in known.in_state
    return (entry.path, entry.case_id) in known.cases_in_state
