"""Opens decisions and cases for a change, and stores or deletes them afterwards."""

from sidecar.join.state import State
from sidecar.rules import cases, decisions, forgetting, oversize, parts, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import CASE, DECISION, CaseState, DecisionState, names_in
from sidecar.rules.revisions import awaits_first_action, revise
from sidecar.rules.rulebook import PathRules


class Entities:
    """One decision at a time is open. Its labels are derived when another is opened, or when `finish` is called."""

    def __init__(self, state: State, context: Context) -> None:
        self._state, self._context = state, context
        self._open: tuple[bytes, PathRules, str, DecisionState] | None = None

    def decision(self, key: bytes, tick: int, for_action: bool = False) -> DecisionState:
        """Get a decision ready for a change at `tick`. Changes within one second share a revision.

        An action that revision 1 waits for is derived together with the records before it, however much later it is.
        """
        if self._open:
            open_key, path, _, state = self._open
            changed = state.changed or tick
            if open_key == key and (
                tick // ticks.PER_SECOND <= changed // ticks.PER_SECOND
                or (for_action and awaits_first_action(path, state))
            ):
                state.changed = tick if tick > changed else changed
                return state
            self.finish()
        state = self._state.change(key, DecisionState)
        if not state.erased:
            if state.changed is None or tick > state.changed:
                state.changed = tick
            name, decision_id = names_in(key)
            path = self._context.rules.paths[name]
            self._open = key, path, decision_id, state
            if state.version != path.version:
                decisions.adopt(self._context, path, decision_id, state)
        return state

    def finish(self, not_before: int = ticks.BEGINNING) -> bool:
        """Derive the open decision's labels, and return whether it still awaits one of its own records.

        This does not wait for the case to assign its outcomes. That is safe because a record that has just come is
        ahead of the clock, so no revision that is mature or has a gap is written yet.
        """
        if self._open is None:
            return False
        context, (key, path, decision_id, state), self._open = self._context, self._open, None
        if decisions.link(context, path, decision_id, state):
            forgetting.erase(context, path, decision_id, state, max(state.changed or 0, not_before))
        else:
            revise(context, path, decision_id, state, not_before)
        if state.membership is None and forgetting.is_empty(state):
            self._state.delete(key)
        else:
            self._state.changed(key, state)
        return state.awaited_parts not in (0, parts.POLICY)

    def erase_decision(self, key: bytes, tick: int) -> None:
        """Erase a decision without deriving it first, so that records which have just come never reach a label."""
        state = self.decision(key, tick)
        name, decision_id = names_in(key)
        self._open = None
        forgetting.erase(self._context, self._context.rules.paths[name], decision_id, state, tick)

    def cut_down(self, key: bytes) -> None:
        """Make a decision or case small enough to be written. The limits on input bound every other entity."""
        context = self._context
        if key[0] == DECISION:
            state = self.decision(key, context.tick)
            if not oversize.drop_originals(state):
                oversize.cut_decision(context, *names_in(key), state)
            self.finish(not_before=context.tick + 1)
        elif key[0] == CASE:
            case = self.case(key, context.tick + 1)
            if not oversize.drop_originals(self._state.read(key)):
                case.overflow()
                oversize.cut_case(context, names_in(key)[0], self._state.read(key))
            self.close_case(key)

    def case(self, key: bytes, tick: int) -> cases.Case:
        """Open a case for a change at `tick`. Call `close_case` afterwards."""
        name, case_id = names_in(key)
        state = self._state.change(key, CaseState)
        return cases.Case(self._context, self._context.rules.paths[name], case_id, state, tick)

    def close_case(self, key: bytes) -> None:
        if cases.is_empty(state := self._state.read(key)):
            self._state.delete(key)
        else:
            self._state.changed(key, state)
