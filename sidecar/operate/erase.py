"""Works out which erasure records remove a case or a decision.

The state knows only the decisions that it has not forgotten, so the rest are looked up in the ledger.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sidecar.errors import SidecarError
from sidecar.intake.privacy import ForeignPseudonym, Privacy
from sidecar.ledger import Ledger, open_ledger
from sidecar.ledger.erasures import CASE_OF_ENTRY, ORIGINAL_OF_ENTRY, Erasures
from sidecar.ledger.finding import find_all
from sidecar.ledger.folder.purging import missing_retractions
from sidecar.ledger.heads import Name
from sidecar.ledger.histories import find_histories
from sidecar.ledger.only import Only
from sidecar.rules import limits
from sidecar.rules.codes import Reason
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING
from sidecar.settings import Settings

_ERASURES = Only(types=["erasure"])


@dataclass(frozen=True)
class Plan:
    path: str
    cases: list[str]
    """The case ids as they are stored, which is as pseudonyms if those are switched on."""
    decisions: list[str]
    shared: list[str]
    """Decision ids that another case has also used. Erasing by id would take both, so only the case is erased."""
    entries: list[str]
    """Markers for the quarantine entries that hold a pseudonymous case's id in the clear."""
    unseen: list[str]
    """The requested ids that the ledger does not have. They are erased too, since their records may still come."""

    def records(self) -> list[dict[str, Any]]:
        common = {"type": "erasure", "path": self.path, "event_time": time.time()}
        by_id = [common | {"decision_id": name} for name in (*self.decisions, *self.entries)]
        return by_id + [common | {"case_id": name} for name in self.cases]

    def is_done(self, ledger: Ledger) -> bool:
        """Whether each erasure is in the journal and the clock has passed it, so every partition has applied it."""
        passed = Erasures().including(
            head
            for _, head, _ in find_all(ledger, JOURNAL, _ERASURES)
            if ledger.clock and head.recorded_time and head.recorded_time <= ledger.clock
        )
        return (
            not ledger.purge_due
            and all((self.path, name) in passed.cases for name in self.cases)
            and all((self.path, name) in passed.decisions for name in (*self.decisions, *self.entries))
        )

    def left_in_training(self, ledger: Ledger) -> list[str]:
        """The shared ids under which the training topic still holds an erased label."""
        keys = [msgspec.json.decode(key) for _, key, _ in missing_retractions(ledger, {})]
        return sorted({name for path, name, _ in keys if path == self.path and name in self.shared})


def plan(settings: Settings, ledger: Ledger, path: str, cases: Sequence[str], decisions: Sequence[str]) -> Plan:
    for name in (*cases, *decisions):
        if not 0 < len(name) <= limits.ID_CHARACTERS or name != name.encode(errors="replace").decode():
            raise SidecarError(f"an id is 1 to {limits.ID_CHARACTERS} characters of UTF-8")
    if path not in settings.paths and not any(any(find_all(ledger, one, Only(path=path))) for one in (JOURNAL, LABELS)):
        raise SidecarError(f"neither the settings nor the ledger has a path {path!r}")
    stored = _as_stored(settings, cases)
    spellings = {*stored, *stored.values()}  # In the clear too, from before pseudonyms were switched on.
    claimed, entries, seen = _in_quarantine(ledger, path, stored, decisions)
    already = {name for on, name in _erased(ledger) if on == path}
    trained = _in_training(ledger, path, spellings & already)
    claimed |= trained.keys()
    histories = find_histories(ledger, _names(path, [*decisions, *claimed]), _names(path, spellings))
    # A quarantined record that wrongly names this case must not erase another case's decision.
    members = {name for name in claimed if (path, name) not in histories}
    shared = set()
    for (_, decision_id), all_of_id in histories.items():
        owners = {one.case_id for one in all_of_id} | ({trained[decision_id]} if decision_id in trained else set())
        seen |= owners & spellings | {decision_id} & set(decisions)
        # The journal cannot name a case in the clear, so such a decision can only go by its id.
        if owners <= spellings or owners & (spellings - set(stored.values())):
            members.add(decision_id or "")
        elif owners & spellings:
            shared.add(decision_id or "")
    seen |= already
    unseen = [name for name in (*stored, *decisions) if not seen & {name, stored.get(name, name)}]
    erased = sorted({*decisions, *members})
    return Plan(path, sorted(set(stored.values())), erased, sorted(shared.difference(erased)), sorted(entries), unseen)


class _QuarantineMatches(NamedTuple):
    claimed: set[str]
    """The decision ids that an entry puts in one of the cases."""
    markers: set[str]
    """As `Plan.entries`."""
    seen: set[str | None]
    """Those of the requested ids that some entry holds."""


def _in_quarantine(ledger: Ledger, path: str, stored: dict[str, str], decisions: Sequence[str]) -> _QuarantineMatches:
    """Search the quarantine for the cases and decisions that are to be erased."""
    spellings = {*stored, *stored.values()}
    clear = spellings - set(stored.values())
    searches = {name: Erasures(cases={(path, name)}) for name in (*spellings, *decisions)}
    any_of_them = Erasures(cases=_names(path, searches))
    claimed, entries, seen = set[str](), set[str](), set[str | None]()
    for _, head, line in ledger.heads(QUARANTINE):
        entry = ledger.decode(QUARANTINE, line, dict)
        here = head.path in (path, None) or entry.get("reason") == Reason.UNKNOWN_PATH
        if here and head.case_id in clear:
            entries.add(CASE_OF_ENTRY + entry["quarantine_id"])
        if here:
            seen |= {head.case_id} & spellings | {head.decision_id}.intersection(decisions)
        if head.path == path and head.decision_id is not None and (head.case_id or head.decision_id) in spellings:
            claimed.add(head.decision_id)
        if any_of_them.mentioned_in(entry):
            seen |= (held := {name for name, search in searches.items() if search.mentioned_in(entry)})
            if held & clear:
                entries.add(ORIGINAL_OF_ENTRY + entry["quarantine_id"])
    return _QuarantineMatches(claimed, entries, seen)


def _in_training(ledger: Ledger, path: str, cases: set[str]) -> dict[str, str]:
    """The case of each decision of these cases that still has a row in training.

    After a case was erased, an archive no longer has its labels, and the training topic may still have their rows.
    """
    standing: dict[tuple[str, str | None], str] = {}
    for _, head, _ in ledger.heads(TRAINING) if cases else ():
        if head.path == path and head.decision_id is not None:
            standing.pop((head.decision_id, head.target), None)
            if head.case_id in cases:
                standing[head.decision_id, head.target] = head.case_id
    return {decision_id: case for (decision_id, _), case in standing.items()}


def _erased(ledger: Ledger) -> set[Name]:
    found = Erasures().including(head for _, head, _ in find_all(ledger, JOURNAL, _ERASURES))
    return found.cases | found.decisions


def _names(path: str, ids: Iterable[str]) -> set[Name]:
    return {(path, name) for name in ids}


def _as_stored(settings: Settings, cases: Sequence[str]) -> dict[str, str]:
    if not cases:
        return {}
    privacy = Privacy(settings)
    try:
        return {case: privacy.pseudonym("case_id", case) for case in cases}
    except ForeignPseudonym as error:
        raise SidecarError(f"the {error}: erase its decisions by --decision") from None


def open_for_erasing(settings: Settings) -> Ledger:
    """Training is read from its topic alone, since the archive drops erased rows that the topic may still hold."""
    return open_ledger(settings, unarchived=[TRAINING])


def wait_until_done(settings: Settings, erasing: Plan, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        with open_ledger(settings) as ledger:
            if erasing.is_done(ledger):
                return True
        if time.monotonic() > deadline:
            return False
        time.sleep(1)
