"""What puts a source's silence in doubt: open outages, and quarantined outcomes that gave no label a gap."""

from collections.abc import Iterable
from datetime import datetime

from sidecar.ledger import Ledger
from sidecar.ledger.finding import find
from sidecar.ledger.only import Only
from sidecar.rules.codes import EntrySubject, Reason
from sidecar.rules.ledger import JOURNAL, JournalEntry, QuarantineEntry
from sidecar.rules.quarantine import UNUSABLE
from sidecar.rules.records import is_operators_vouch
from sidecar.rules.rulebook import PathRules, Rulebook


def declarations(ledger: Ledger, path: PathRules, source: str) -> list[JournalEntry]:
    """The source's outages and vouching heartbeats, under its present or former names, in the order they apply."""
    entries = (
        (number, ledger.decode(JOURNAL, line, JournalEntry))
        for number, _, line in find(ledger, JOURNAL, Only(path=path.name, types=("heartbeat", "outage")))
    )
    found = {n: entry for n, entry in entries if entry.since and path.source_name(entry.source or "") == source}
    return [found[n] for n in sorted(found, key=lambda n: (found[n].recorded_time, found[n].type == "outage", n))]


def standing(declared: Iterable[JournalEntry]) -> list[JournalEntry]:
    """The outages that are still open, because no later heartbeat has vouched for their whole span."""
    outages: list[JournalEntry] = []
    for entry in declared:
        if entry.type == "outage":
            outages.append(entry)
        else:
            outages = [one for one in outages if not _mends(entry, one)]
    return outages


def _mends(vouch: JournalEntry, outage: JournalEntry) -> bool:
    spans_it = start_of(vouch) <= start_of(outage) and outage.event_time <= vouch.event_time
    return spans_it and (outage.topic is None or is_operators_vouch(vouch.event_id))


def start_of(declaration: JournalEntry) -> datetime:
    return declaration.since or declaration.event_time


def may_hide_a_report(rules: Rulebook, path: PathRules, source: str, entry: QuarantineEntry) -> bool:
    """Whether the entry may be an outcome or an outage of this source that has given no label a gap.

    A field that could not be read may have any value, and a path or target that is not declared may be misspelt.
    """
    if entry.subject != EntrySubject.RECORD or entry.record_type not in ("outcome", "outage", None):
        return False
    if entry.path != path.name and entry.path in rules.paths:
        return False
    if entry.source is not None and path.source_name(entry.source) != source:
        return False
    if entry.reason == Reason.UNKNOWN_TARGET:
        return entry.target not in path.targets
    if entry.reason in UNUSABLE:
        return not _reaches_its_labels(path, entry)
    return entry.reason in (Reason.UNDECODABLE, Reason.UNKNOWN_PATH)


def _reaches_its_labels(path: PathRules, entry: QuarantineEntry) -> bool:
    """Whether the refused outcome gave its labels the gap `unusable_record`.

    An entry from the first release never did, and is recognised by having no source.
    """
    named = entry.decision_id or entry.case_id
    readable = (entry.record_type, entry.path) == ("outcome", path.name) and entry.source is not None
    return bool(named) and readable and entry.target in (None, *path.targets)
