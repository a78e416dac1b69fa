"""A partition's copy of the holds, and what they do to labels that the state has forgotten.

The join cannot find a forgotten label, so the command that places or releases a hold reads those from the ledger, and
sends a `Retraction` or a `Restoration` for each. Whatever became of a label after that reading leaves a marker here for
as long as a restoration is taken, so that none brings back a label that has since been corrected or withdrawn.
"""

from bisect import insort
from datetime import datetime

from sidecar.join.erased import Erased
from sidecar.join.state import State
from sidecar.rules import holds, limits, ticks
from sidecar.rules.codes import Holder
from sidecar.rules.context import Context
from sidecar.rules.entities import (
    ChangeMarker,
    DecisionState,
    HoldsState,
    PendingOrder,
    case_key,
    holds_key,
    marker_key,
    names_in,
)
from sidecar.rules.identity import Result, count
from sidecar.rules.ledger import TRAINING, to_json
from sidecar.rules.records import Hold, Release, Restoration, Retraction, digest

_REMEMBERED_ORDERS = 256
_RESTORATION_TICKS = ticks.span(limits.RESTORATION_AGE)


class Holds:
    def __init__(self, state: State, context: Context, erased: Erased, *, reports: bool) -> None:
        """Every partition stores the holds. Only the one that `reports` writes them to the journal and counts them."""
        self._state, self._context, self._erased, self._reports = state, context, erased, reports
        self._edges: dict[tuple[str, str], list[int] | None] = {}
        """By path and target: the cached `holds.edges`, or None if it has never had a hold."""

    def has(self, path: str, target: str, decision_time: datetime) -> bool:
        edges = self._edges_of(path, target)
        return bool(edges and holds.within(edges, decision_time))

    def _edges_of(self, path: str, target: str) -> list[int] | None:
        if (name := (path, target)) not in self._edges:
            found: HoldsState | None = self._state.read(holds_key(path, target))
            self._edges[name] = holds.edges(found.periods) if found and found.has_held else None
        return self._edges[name]

    def are_unmet(self, path: str, decision: DecisionState) -> bool:
        """Whether one of the decision's labels has yet to leave the training stream, or to come back."""
        if decision.membership is None or not decision.labels:
            return False
        targets = self._context.rules.paths[path].window_versions[decision.window_version]
        time = decision.membership.decision_time
        return any(
            last.eligible and last.withheld != self.has(path, target, time)
            for target, last in zip(targets, decision.labels, strict=True)
        )

    def enqueue(self, key: bytes, order: Hold | Release, tick: int) -> None:
        """An order is pending until the clock reaches it, since no earlier one can turn up after that."""
        state = self._state.change(key, HoldsState)
        insort(state.pending, PendingOrder(tick, order), key=lambda one: holds.sequence(one.tick, one.order))
        state.wake = state.pending[0].tick
        self._state.changed(key, state)

    def wake(self, key: bytes) -> bool:
        """Carry out the orders that the clock has reached. Return whether that changed which decisions are held."""
        state, (path, target) = self._state.change(key, HoldsState), names_in(key)
        changed = False
        while state.pending and state.pending[0].tick <= self._context.tick:
            before = holds.edges(state.periods)
            self._carry_out(path, state, state.pending.pop(0))
            changed = changed or holds.edges(state.periods) != before
        state.wake = state.pending[0].tick if state.pending else 0
        self._state.changed(key, state)
        self._edges.pop((path, target), None)
        for by in Holder if self._reports else ():
            self._context.levels["holds", path, target, by.value] = sum(one.by == by for one in state.periods)
        return changed

    def _carry_out(self, path: str, state: HoldsState, pending: PendingOrder) -> None:
        order, before = pending.order, state.periods
        if is_new := digest(order) not in state.seen:
            state.seen = [*state.seen[1 - _REMEMBERED_ORDERS :], digest(order)]
            state.periods = holds.after(before, order)
            state.has_held = state.has_held or bool(state.periods)
        if self._reports:
            count(self._context, order, Result.ACCEPTED if is_new else Result.DUPLICATE)
            if state.periods != before:
                entry = holds.journal_entry(path, order, ticks.time_of(pending.tick))
                self._context.journal(entry, path, order.target, f"{digest(order):x}")

    def note_change(self, key: bytes, tick: int) -> None:
        """Note that the labels of a decision or case changed at `tick`, in a way that its own state will not show."""
        path, _ = names_in(key)
        if tick + _RESTORATION_TICKS > self._context.tick and any(
            self._edges_of(path, target) is not None for target in self._context.rules.paths[path].targets
        ):
            marker = self._state.change(marker_key(key), ChangeMarker)
            marker.tick = max(marker.tick, tick)
            marker.wake = marker.tick + _RESTORATION_TICKS
            self._state.changed(marker_key(key), marker)

    def retract(self, key: bytes, record: Retraction) -> None:
        path, decision_id = names_in(key)
        decision: DecisionState | None = self._state.read(key)
        targets = self._context.rules.paths[path].window_versions[decision.window_version] if decision else ()
        # If the id has been reused, the row in training may by now be that of the new decision.
        labels = dict(zip(targets, decision.labels, strict=False)) if decision else {}
        is_replaced = (last := labels.get(record.target)) and last.eligible and not last.withheld
        if not is_replaced and self.has(path, record.target, record.decision_time):
            self._context.outputs.append((TRAINING, to_json((path, decision_id, record.target)), None))
        count(self._context, record, Result.ACCEPTED)

    def restore(self, key: bytes, record: Restoration, tick: int) -> None:
        path, decision_id = names_in(key)
        decision: DecisionState | None = self._state.read(key)
        read = ticks.reached(record.as_of)
        markers = (self._state.read(marker_key(one)) for one in (key, case_key(path, record.label_case)))
        is_outdated = (
            (decision and (decision.membership or decision.erased))
            or self._erased.has(path, record.label_case)
            or tick >= read + _RESTORATION_TICKS
            or any(marker and marker.tick > read for marker in markers)
        )
        if not is_outdated and not self.has(path, record.target, record.decision_time):
            self._context.write(TRAINING, to_json((path, decision_id, record.target)), record.label.encode())
        count(self._context, record, Result.ACCEPTED)
