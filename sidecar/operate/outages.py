"""What puts a source's silence in doubt: outages that stand, and quarantined outcomes that no label knows of."""

from collections.abc import Iterable
from datetime import datetime

from sidecar.ledger import Ledger
from sidecar.rules.ledger import JOURNAL, JournalEntry, QuarantineEntry
from sidecar.rules.quarantine import UNUSABLE
from sidecar.rules.records import is_operators_vouch
from sidecar.rules.rulebook import PathRules, Rulebook


def declarations(ledger: Ledger, path: PathRules, source: str) -> list[JournalEntry]:
    """The source's outages and its heartbeats that vouch, under any of its names, in the order in which they count."""
    entries = (
        ledger.decode(JOURNAL, line, JournalEntry)
        for _, head, line in ledger.scan(JOURNAL)
        if head.path == path.name and head.type in ("heartbeat", "outage")
    )
    found = [entry for entry in entries if entry.since and path.source_name(entry.source or "") == source]
    return sorted(found, key=lambda entry: (entry.recorded_time, entry.type == "outage"))


def standing(declared: Iterable[JournalEntry]) -> list[JournalEntry]:
    """The outages that no later heartbeat has vouched for whole."""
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
    """Whether the entry may be an outcome or outage of this source, and gives no label a gap.

    What could not be read of it may be anything. A path or target that is not declared may be a misspelling.
    """
    if entry.subject != "record" or entry.record_type not in ("outcome", "outage", None):
        return False
    if entry.path != path.name and entry.path in rules.paths:
        return False
    if entry.source is not None and path.source_name(entry.source) != source:
        return False
    if entry.reason == "unknown_target":
        return entry.target not in path.targets
    if entry.reason in UNUSABLE:
        return not _reaches_its_labels(path, entry)
    return entry.reason in ("undecodable", "unknown_path")


def _reaches_its_labels(path: PathRules, entry: QuarantineEntry) -> bool:
    """An entry of ledger format 1 names no source, and left no `unusable_record` on its labels."""
    named = entry.decision_id or entry.case_id
    readable = (entry.record_type, entry.path) == ("outcome", path.name) and entry.source is not None
    return bool(named) and readable and entry.target in (None, *path.targets)
