"""Takes the records out of the old labels, and notes what each label's history shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from sidecar.errors import SidecarError
from sidecar.ledger import Ledger
from sidecar.ledger.heads import Time
from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.source import Cut, surviving
from sidecar.operate.rebuild.steps import Check, Loaded, Proof
from sidecar.rules import feeds, ticks
from sidecar.rules.codes import Ineligibility, ObservationState, Reason
from sidecar.rules.coverage import Span
from sidecar.rules.entities import case_key, decision_key
from sidecar.rules.ledger import LABELS, ActionOut, DecisionOut, OutcomeOut, Reading, RecommendationOut
from sidecar.rules.messages import Arrival
from sidecar.rules.readings import RANK, observe
from sidecar.rules.records import Action, Decision, Origin, Outcome, Recommendation, StoredRecord
from sidecar.rules.rulebook import PathRules
from sidecar.rules.view import View, view_of

_SECOND = timedelta(seconds=1)
_CARRIED = frozenset([Reason.CONFLICT, Reason.TOO_LARGE, Reason.UNUSABLE_RECORD, Ineligibility.NO_CONSENT])


class _Revision(Struct, gc=False):
    recorded_time: Time
    observation_state: str
    gaps: list[str]
    ineligible: list[str]
    outcomes: list[OutcomeOut]


class _Label(_Revision):
    case_id: str
    decision_time: Time
    window_end: Time
    rules: str
    recommendation: RecommendationOut | None
    other_recommendations: list[RecommendationOut]
    decision: DecisionOut | None
    actions: list[ActionOut]
    readings: list[Reading]


_decode_revision, _decode_label = msgspec.json.Decoder(_Revision).decode, msgspec.json.Decoder(_Label).decode


@dataclass
class _History:
    """What is kept of a label's revisions while they go by."""

    number: int = 0
    """The position of the last in the stream."""
    first_revised: datetime | None = None
    matured: datetime | None = None
    flaws: dict[str, datetime] = field(default_factory=dict)
    """Since when it has had each of its gaps that may have to be carried over."""
    outcomes: dict[tuple[Any, ...], Arrival] = field(default_factory=dict)
    parts: dict[tuple[Any, ...], Arrival] = field(default_factory=dict)


@dataclass
class Survey:
    """What the old labels say of their settings."""

    first_decisions: dict[tuple[str, str], datetime] = field(default_factory=dict)
    """By path and target."""
    readers: defaultdict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))
    """By path and source: the targets that have had a reading from it."""
    attributes: set[tuple[str, str]] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """The paths with a label that was made under other rules."""


class LabelReader:
    def __init__(self, inventory: Inventory, cut: Cut, remapped: set[str]) -> None:
        """On the `remapped` paths, the old labels are no evidence of coverage."""
        self._inventory, self._cut, self._remapped = inventory, cut, remapped
        self._paths = inventory.rules.paths
        self._pauses: dict[tuple[str, str], int] = {}
        self.survey = Survey()

    def take(self, ledger: Ledger) -> None:
        inventory = self._inventory
        inventory.sql("CREATE TABLE revisions (path, decision_id, target, number, revision, line)")
        labels = surviving(ledger, LABELS)
        rows = ((head.path, head.decision_id, head.target, at, head.revision, line) for at, head, line in labels)
        inventory.sql_many("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?)", rows)
        revisions = inventory.sql("SELECT * FROM revisions ORDER BY path, decision_id, target, number")
        try:
            for (path, decision_id, target), of_label in groupby(revisions, itemgetter(0, 1, 2)):
                for history, line in self._histories(path, decision_id, of_label):
                    self._take_label(path, decision_id, target, history, _decode_label(line))
        except msgspec.DecodeError as error:
            raise SidecarError(f"{ledger.name}: a record of {LABELS} is damaged: {error}") from None
        inventory.sql("DROP TABLE revisions")

    def _histories(self, path: str, decision_id: str, rows: Iterable[Any]) -> Iterator[tuple[_History, bytes]]:
        """Each history with its last revision. An id that was used again has several."""
        history, previous, before = _History(), b"", 0
        for *_, number, count, line in rows:
            if count <= before:
                yield history, previous
                history, previous = _History(), b""
            revision, history.number = _decode_revision(line), number
            time = revision.recorded_time
            history.first_revised = history.first_revised or time
            is_immature = revision.observation_state == ObservationState.IMMATURE
            history.matured = None if is_immature else history.matured or time
            flaws = _CARRIED.intersection(revision.gaps + revision.ineligible)
            if Reason.TOO_LARGE in flaws and previous:  # This one may have been written without its evidence.
                self._note_parts(path, decision_id, history, _decode_label(previous))
            history.flaws = {flaw: history.flaws.get(flaw, time) for flaw in flaws}
            for shown in revision.outcomes:
                if (key := _key(shown)) not in history.outcomes:
                    record, origin = Outcome(*key[2:]), Origin(LABELS, -1, number + 1)
                    history.outcomes[key] = Arrival(key[0], origin, b"", path, key[1], record, 0)
            previous, before = line, count
        yield history, previous

    def _note_parts(self, path: str, decision_id: str, history: _History, label: _Label) -> None:
        """Of two with the same identity, the one that was noted first stays, since the later may be cut down."""
        origin = Origin(LABELS, -1, history.number + 1)
        for shown in (label.recommendation, *label.other_recommendations, label.decision, *label.actions):
            if shown is not None:
                identity, record = _part(shown)
                history.parts.setdefault(
                    identity, Arrival(shown.recorded_time, origin, b"", path, decision_id, record, 0)
                )

    def _take_label(self, path: str, decision_id: str, target: str, history: _History, label: _Label) -> None:
        inventory, survey, rules = self._inventory, self.survey, self._paths.get(path)
        if Reason.TOO_LARGE not in label.gaps:
            history.parts.clear()
        self._note_parts(path, decision_id, history, label)
        parts = history.parts.values()
        named = any(getattr(one.record, "case_id", None) == label.case_id for one in parts)
        for arrival in parts:
            arrival.own_case = None if named or label.case_id == decision_id else label.case_id
            for name in getattr(arrival.record, "attributes", None) or ():
                survey.attributes.add((path, name))
            inventory.add_stored(arrival, Found.LABEL)
        last = {_key(shown) for shown in label.outcomes}
        for key, arrival in history.outcomes.items():
            stays = key in last or (arrival.decision_id is not None and Reason.TOO_LARGE in label.gaps)
            inventory.add_stored(arrival, Found.LABEL if stays else Found.EARLIER_REVISION)
        time = label.decision_time
        survey.first_decisions[path, target] = min(time, survey.first_decisions.get((path, target), time))
        for reading in label.readings:
            survey.readers[path, reading.source].add(target)
        if rules is None:
            return
        self._note_stay(rules, decision_id, history, label)
        for flaw, since in history.flaws.items() if target in rules.targets else ():
            # Just before it matures, so that it has no value even for an instant.
            recorded = (
                since - ticks.MICROSECOND if since == history.matured and flaw == Reason.UNUSABLE_RECORD else since
            )
            if since <= self._cut.clock:
                inventory.add(Check(recorded=recorded, path=path, decision_id=decision_id, target=target, flaw=flaw))
        if label.rules != rules.digest:
            survey.changed.add(path)
        elif history.matured and path not in self._remapped and rules.targets[target].silent:
            self._prove(rules, target, history.matured, label)

    def _note_stay(self, path: PathRules, decision_id: str, history: _History, label: _Label) -> None:
        """A decision stays open as long as it did before. One that was loaded as history matured when it was loaded."""
        until = ticks.passed((label.recorded_time if history.matured else self._cut.latest) + ticks.MICROSECOND)
        if history.matured and path.keep is not None:
            until = max(until, 2 * ticks.micros(history.matured) + ticks.span(path.keep))
        since = ticks.micros(min((one.recorded for one in history.parts.values()), default=label.recorded_time))
        case = case_key(path.name, self._inventory.case_id(label.case_id) or "")
        self._inventory.note_decision(decision_key(path.name, decision_id), case, since, until)
        # Only a load delays a first revision for so long. A label that has matured with coverage needs no more of it.
        first, wait = history.first_revised, max(path.link_wait, path.action_wait) + _SECOND
        if (
            first
            and first > (came := ticks.from_micros(since)) + wait
            and (not history.matured or Reason.FEED_OUTAGE in label.gaps)
        ):
            self._inventory.add(
                Loaded(recorded=came, path=path.name, decision_id=decision_id, tick=ticks.reached(first))
            )

    def _prove(self, path: PathRules, name: str, matured: datetime, label: _Label) -> None:
        target, window = path.targets[name], Span(ticks.micros(label.decision_time), ticks.micros(label.window_end))
        covered = []
        if Reason.FEED_OUTAGE not in label.gaps and Reason.TOO_LARGE not in label.gaps:
            state = _state_without_gaps(path, name, label) if label.gaps else label.observation_state
            for source in target.silent:
                pause = target.sources[source].pause(label.window_end - label.decision_time) // ticks.MICROSECOND
                # A proof counts for every target of the source, so it must hold under the strictest of them.
                if RANK[target.sources[source].kind] <= RANK[state] and pause <= self._strictest(path, source):
                    covered.append((source, pause))
        for time in {matured, label.recorded_time}:
            if time <= self._cut.clock:
                proof = Proof(recorded=min(time + ticks.MICROSECOND, self._cut.clock), path=path.name, window=window)
                proof.heard, proof.covered = target.silent, tuple(covered) if time == label.recorded_time else ()
                self._inventory.add(proof)

    def _strictest(self, path: PathRules, source: str) -> int:
        if (name := (path.name, source)) not in self._pauses:
            self._pauses[name] = min(pause for _, _, pause in feeds.silent_windows(path, source))
        return self._pauses[name]


def _key(shown: OutcomeOut) -> tuple[Any, ...]:
    """Its recorded time and decision id, followed by the fields of the record."""
    *fields, decision_id, recorded, _, sequence, day_start = astuple(shown)
    return recorded, decision_id, *fields, sequence, day_start


def _part(shown: RecommendationOut | DecisionOut | ActionOut) -> tuple[tuple[Any, ...], Any]:
    """The identity of a record on a label, and the record."""
    fields = astuple(shown)
    if type(shown) is RecommendationOut:
        identity = "recommendation", shown.model, shown.model_version, shown.shadow, shown.variant
        return identity, Recommendation(*fields[:-3], fields[-1])  # type: ignore[call-arg]
    if type(shown) is ActionOut:
        action = Action(*fields[:-3], fields[-1])  # type: ignore[call-arg]
        return ("action", shown.event_id or msgspec.msgpack.encode(action)), action
    return ("decision",), Decision(*fields[:-2])


def _state_without_gaps(path: PathRules, name: str, label: _Label) -> str:
    origin = Origin(LABELS, -1, 0)
    actions = [StoredRecord(_part(shown)[1], shown.recorded_time, origin) for shown in label.actions]
    decision = _part(label.decision)[1] if label.decision else None
    view, _ = view_of(path.targets[name], decision, actions, label.window_end)
    return observe(path.targets[name], label.readings, blocked=view is not View.OPEN)[0]
