"""What every partition holds a copy of: policies, feeds, holds and erased cases. The rules read them through this."""

from collections.abc import Callable
from datetime import datetime

from sidecar.join.erased import Erased
from sidecar.join.feeds import Feeds
from sidecar.join.holds import Holds
from sidecar.join.state import State
from sidecar.rules import policies, ticks
from sidecar.rules.context import Context
from sidecar.rules.coverage import Span
from sidecar.rules.entities import DecisionState, PolicyState, policy_key
from sidecar.rules.messages import Arrival
from sidecar.rules.records import Policy
from sidecar.rules.rulebook import Rulebook

_WAITERS_AT_ONCE = 500
_WAITERS_BYTES = 4 << 20


class SharedFacts:
    def __init__(self, state: State, rules: Rulebook, topic_prefix: str, *, reports_policies: bool) -> None:
        """Every partition stores the policies. Only the one that `reports_policies` writes and counts them."""
        self._state, self._reports_policies = state, reports_policies
        self.context = Context(rules, self, topic_prefix)
        self.feeds = Feeds(state, self.context)
        self.erased = Erased(state, self.context.levels)
        self.holds = Holds(state, self.context, self.erased, reports=reports_policies)

    def policy_digest(self, key: bytes, recorded: datetime) -> str | None:
        policy: PolicyState | None = self._state.read(key)
        return policies.digest_for(policy, recorded) if policy else None

    def may_be_outdated(self, path: str, state: DecisionState) -> bool:
        """Whether a decision has yet to follow a change of holds, or names a policy that was displaced."""
        if state.decision and (decision := state.decision.record).policy_id and decision.policy_version:
            policy: PolicyState | None = self._state.read(policy_key(decision.policy_id, decision.policy_version))
            if policy and policy.displaced:
                return True
        return self.holds.are_unmet(path, state)

    def heard(self, path: str, source: str) -> datetime | None:
        return self.feeds.heard(path, source)

    def hole(self, path: str, source: str, pause: int, window: Span) -> Span | None:
        return self.feeds.hole(path, source, pause, window)

    def has_losses(self, path: str, source: str) -> bool:
        return self.feeds.has_losses(path, source)

    def loss(self, path: str, source: str, window: Span) -> Span | None:
        return self.feeds.loss(path, source, window)

    def unrenewed(self, path: str, source: str, loaded: int, window: Span) -> Span | None:
        return self.feeds.unrenewed(path, source, loaded, window)

    def overdue(self, path: str, source: str) -> int:
        return self.feeds.overdue(path, source)

    def is_erased(self, path: str, case_id: str) -> bool:
        return self.erased.has(path, case_id)

    def is_held(self, path: str, target: str, decision_time: datetime) -> bool:
        return self.holds.has(path, target, decision_time)

    def note_change(self, key: bytes, tick: int) -> None:
        self.holds.note_change(key, tick)

    def publish(self, key: bytes, arrival: Arrival, policy: Policy) -> None:
        state = self._state.change(key, PolicyState)
        policies.publish(self._policy_context(), state, arrival, policy)
        self._state.changed(key, state)

    def wake(self, key: bytes, wake_decision: Callable[[bytes], None]) -> int:
        """Apply a policy or feed that the clock has reached. Wake a bounded number of decisions, and return it."""
        limit = min(_WAITERS_AT_ONCE, self._state.count_within(_WAITERS_BYTES))
        if key.startswith(b"f"):
            return self.feeds.wake(key, wake_decision, limit)
        policy, woken = self._state.change(key, PolicyState), 0
        policies.activate(self._policy_context(), policy)
        while woken < limit and (waiter := self._state.pop(key, ticks.NEVER)):
            _, waiting_key = waiter
            wake_decision(waiting_key)
            woken += 1
        policy.wake = self.context.tick if woken == limit else 0
        self._state.changed(key, policy)
        return woken

    def _policy_context(self) -> Context:
        """The real context on the partition that reports policies, and a throwaway one on the others."""
        return self.context if self._reports_policies else Context(self.context.rules, self, self.context.topic_prefix)
