"""Gathers what happened to one decision, why its labels say what they do, and what it still waits for."""

from datetime import datetime, timedelta

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger import Ledger
from sidecar.ledger.finding import find_in_order
from sidecar.ledger.heartbeats import last_heartbeats
from sidecar.ledger.holds import read_holds
from sidecar.ledger.only import Only
from sidecar.ledger.truncation import Truncation
from sidecar.operate import text
from sidecar.operate.decision_records import Fields, first_seen, records_in, records_on
from sidecar.operate.deployment import Deployment
from sidecar.operate.explain import reused_ids, sentences
from sidecar.operate.explain.timeline import Event, shown, timeline
from sidecar.operate.holds.listing import Held
from sidecar.rules.codes import EntryStatus, EntrySubject, ObservationState
from sidecar.rules.entities import DecisionState
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, Label, QuarantineEntry
from sidecar.rules.rulebook import PathRules


class Explained(Struct):
    why: list[str]
    label: Label
    holds: list[Held] = []


class Explanation(Struct):
    path: str
    decision_id: str
    case_id: str | None
    as_of: datetime | None
    timeline: list[Event]
    labels: list[Explained]
    waits_for: list[str]
    quarantine: list[QuarantineEntry]
    """The open entries of the decision, and of the outcomes that name only its case."""
    earlier_as_of: datetime | None = None
    """If an earlier decision had the same id, this is the `--as-of` that explains that one."""
    may_be_incomplete: bool = False
    """The ledger has lost its oldest records, and they may have included some of this decision's."""


def explain(
    deployment: Deployment, decision_id: str, path: str | None, target: str | None, as_of: datetime | None
) -> list[Explanation]:
    """One for each path that has a decision with this id. There is at least one."""
    with deployment.ledger() as ledger:
        found = find_in_order(ledger, LABELS, Only(path=path, decisions=[decision_id]), as_of)
        revisions = [ledger.decode(LABELS, line, Label) for _, _, line in found]
        states = _states(deployment, ledger, decision_id, path, revisions) if as_of is None else {}
        entries = _entries(ledger, as_of, decision_id, path)
        paths = {label.path for label in revisions} | {name for name, state in states.items() if state.membership}
        paths = paths or set(states) or {entry.path or "" for entry in entries}
        if not paths:
            raise _not_found(deployment, ledger, decision_id, path, as_of)
        rules, explanations = deployment.settings.rulebook().paths, []
        with_target = {label.path for label in revisions if label.target == target}
        for name in sorted(with_target or paths):
            explanation = Explanation(name, decision_id, None, ledger.as_of(as_of), [], [], [], [])
            own = [label for label in revisions if label.path == name]
            own_entries = [entry for entry in entries if entry.path not in paths - {name}]
            _fill(explanation, ledger, rules.get(name), states.get(name), own, own_entries, target)
            explanations.append(explanation)
    return explanations


def _fill(
    explanation: Explanation,
    ledger: Ledger,
    rules: PathRules | None,
    state: DecisionState | None,
    revisions: list[Label],
    entries: list[QuarantineEntry],
    target: str | None,
) -> None:
    revisions, earlier = reused_ids.latest(revisions, first_seen(records_in(state) if state else []))
    explanation.earlier_as_of = earlier
    explanation.may_be_incomplete = _may_be_incomplete(ledger, rules, revisions)
    if revisions:
        entries += _entries_of_case(ledger, explanation.as_of, max(revisions, key=lambda label: label.recorded_time))
    entries = [entry for entry in entries if earlier is None or entry.recorded_time > earlier]
    records: list[Fields] = []
    if revisions:
        gap_entries = {e.reason: e for e in entries if e.subject == EntrySubject.GAP and e.path == explanation.path}
        records = _from_labels(explanation, ledger, rules, revisions, target, gap_entries)
    elif state:
        records, explanation.waits_for = records_in(state), sentences.waits_for_a_revision(rules, state)
        explanation.case_id = state.membership.case_id if state.membership else None
    entries = [entry for entry in entries if target is None or entry.target in (None, target)]
    explanation.timeline = timeline(records, [label for label in revisions if target in (None, label.target)], entries)
    explanation.quarantine = [
        e for e in {entry.quarantine_id: entry for entry in entries}.values() if e.status == EntryStatus.OPEN
    ]


def _may_be_incomplete(ledger: Ledger, rules: PathRules | None, revisions: list[Label]) -> bool:
    """It refuses if the decision's erasure could be among what was lost."""
    if ledger.truncation is None:
        return False
    skew = rules.clock_skew if rules else timedelta(0)
    decided = min((label.decision_time for label in revisions), default=None)
    if decided and (until := ledger.truncation.lost_until.get(JOURNAL)):
        of_journal = Truncation({JOURNAL: until})
        if decided < (safe := of_journal.whole_from(skew)):
            raise SidecarError(
                f"{of_journal.describe()}, and with them any erasure of this decision: "
                f"only those made from {text.moment(safe)} on can be explained"
            )
    lacks_first = {label.target for label in revisions} - {label.target for label in revisions if label.revision == 1}
    return bool(lacks_first) or not ledger.is_whole_from(decided, skew)


def _states(
    deployment: Deployment, ledger: Ledger, decision_id: str, path: str | None, revisions: list[Label]
) -> dict[str, DecisionState]:
    """The decision's state on each path, where that may know more than the ledger.

    Only the state knows a decision that has no revision yet, and such a decision may be reusing a forgotten id.
    """
    last = {(label.path, label.target): label for label in revisions}.values()
    still_open = {label.path for label in last if label.observation_state == ObservationState.IMMATURE}
    paths = [name for name in ([path] if path else deployment.settings.paths) if name not in still_open]
    if not (deployment.has_state and paths):
        return {}
    try:
        states = deployment.states((name, decision_id) for name in paths)
    except SidecarError:
        if revisions:  # The ledger alone is enough to explain the decision.
            return {}
        raise
    return {
        name: state
        for (name, _), state in states.items()
        if not state.erased
        and not ledger.erasures.hide(name, decision_id, state.membership.case_id if state.membership else None)
    }


def _entries(ledger: Ledger, as_of: datetime | None, decision_id: str, path: str | None) -> list[QuarantineEntry]:
    """The decision's entries, including those under an undeclared path, since the path may be misspelt."""
    found = find_in_order(ledger, QUARANTINE, Only(path=path, decisions=[decision_id]), as_of)
    return [ledger.decode(QUARANTINE, line, QuarantineEntry) for _, _, line in found]


def _entries_of_case(ledger: Ledger, as_of: datetime | None, label: Label) -> list[QuarantineEntry]:
    found = find_in_order(ledger, QUARANTINE, Only(path=label.path, cases=[label.case_id]), as_of)
    return [ledger.decode(QUARANTINE, line, QuarantineEntry) for _, head, line in found if head.decision_id is None]


def _of_target(labels: list[Label], target: str | None) -> list[Label]:
    targets = [label.target for label in labels]
    if target is not None and target not in targets:
        raise SidecarError(f"the decision has no label for {target!r}: its targets are {', '.join(targets)}")
    return [label for label in labels if target in (None, label.target)]


def _from_labels(
    explanation: Explanation,
    ledger: Ledger,
    rules: PathRules | None,
    revisions: list[Label],
    target: str | None,
    gap_entries: dict[str, QuarantineEntry],
) -> list[Fields]:
    last = {label.target: label for label in revisions}
    labels = _of_target([last[name] for name in sorted(last)], target)
    records = records_on(labels)
    explanation.case_id = labels[0].case_id
    histories = read_holds(ledger, explanation.as_of)
    for label in labels:
        periods = histories[label.path, label.target].periods
        holds = [Held.of(label.path, label.target, one) for one in periods if one.has(label.decision_time)]
        why = (
            sentences.why(rules, label, gap_entries)
            + sentences.other_settings(rules, label)
            + sentences.kept_out(holds)
        )
        explanation.labels.append(Explained(why, label, holds))
    immature = [label for label in labels if label.observation_state == ObservationState.IMMATURE]
    if rules and immature and explanation.as_of and (seen := first_seen(records)):
        clock, silent = explanation.as_of, {name for target in rules.targets.values() for name in target.silent}
        heartbeats = last_heartbeats(ledger, rules, silent, clock)
        explanation.waits_for = sentences.waits_to_mature(rules, immature, seen, clock, heartbeats, "heartbeat")
    return records


def _not_found(
    deployment: Deployment, ledger: Ledger, name: str, path: str | None, as_of: datetime | None
) -> SidecarError:
    if any(erased == name and path in (None, on) for on, erased in ledger.erasures.decisions):
        return SidecarError(f"the decision {name!r} was erased")
    if heads := [head for _, head, _ in find_in_order(ledger, LABELS, Only(path=path, cases=[name]), as_of)]:
        members = sorted({head.decision_id or "" for head in heads if head.path == heads[0].path})
        return SidecarError(f"{name!r} is a case: explain one of its decisions, {', '.join(members[:10])}")
    where = f" on path {path!r}" * (path is not None) + (f" as of {text.moment(as_of)}" if as_of else "")
    caveat = "" if deployment.has_state and not as_of else ": one whose parts are still awaited has no revision yet"
    if ledger.truncation:
        caveat += f". It may have had one, since {ledger.truncation.describe()}"
    return SidecarError(f"{ledger.name} has no decision {name!r}{where}{caveat}")


def describe(explanation: Explanation) -> str:
    title = f"Decision {explanation.decision_id} on path {explanation.path}"
    title += f", case {explanation.case_id}" * (explanation.case_id not in (None, explanation.decision_id))
    lines = [title + (f", as of {text.moment(explanation.as_of)}" if explanation.as_of else ""), ""]
    if explanation.earlier_as_of:
        lines[1:1] = [
            f"An earlier decision had this id. For its story, give --as-of {text.exact(explanation.earlier_as_of)}"
        ]
    if explanation.may_be_incomplete:
        lines[1:1] = ["The ledger's oldest records are gone, so early revisions and quarantine entries may be missing."]
    lines += [f"  {text.moment(event.time)}  {event.kind:<14}  {event.what}" for event in explanation.timeline]
    for one in explanation.labels:
        value = "" if one.label.value is None else f", with the value {shown(one.label.value)}"
        lines += ["", f"{one.label.target} is {one.label.observation_state}{value}"]
        lines += [line for sentence in one.why for line in text.wrapped(sentence, "  ")]
    if not explanation.labels:
        lines += ["", "It has no label yet."]
    if explanation.waits_for:
        lines += ["", "It waits for", *(f"  {wait}" for wait in explanation.waits_for)]
    if records := [entry for entry in explanation.quarantine if entry.subject == EntrySubject.RECORD]:
        lines += ["", "Records in quarantine"]
        for entry in records:
            lines.append(f"  {entry.quarantine_id}  {entry.reason}, {text.place(entry.origin)}")
            lines += text.wrapped(entry.detail, "    ")
    return text.screen(lines)
