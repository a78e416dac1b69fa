"""Every partition has a copy of the policies, and uses one only once the clock has reached its publication."""

import hashlib

import msgspec

from sidecar.rules import loads, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import PolicyState
from sidecar.rules.identity import Result, count, reconcile
from sidecar.rules.ledger import JournalEntry
from sidecar.rules.messages import Arrival
from sidecar.rules.records import Policy, StoredRecord


def publish(context: Context, state: PolicyState, arrival: Arrival, policy: Policy) -> None:
    stored = StoredRecord(policy, arrival.recorded, arrival.origin, loaded=arrival.loaded)
    if state.stored is None:
        state.stored, result = stored, Result.ACCEPTED
    else:
        stored.raw = arrival.raw
        result = reconcile(context, "", None, state.stored, stored, state.rejected)
    if state.digest is None:
        first = state.stored
        state.wake = loads.just_before(first.loaded) if first.loaded else ticks.reached(first.recorded)
    count(context, policy, result)


def activate(context: Context, state: PolicyState) -> None:
    """Let decisions use the policy. The clock has reached its publication, so no earlier one can still arrive."""
    if state.digest is None and state.stored:
        policy = state.stored.record
        state.digest = hashlib.sha256(msgspec.json.encode(policy.definition, order="sorted")).hexdigest()[:32]
        entry = JournalEntry(
            type="policy",
            event_time=policy.event_time,
            recorded_time=state.stored.recorded,
            policy_id=policy.policy_id,
            policy_version=policy.policy_version,
            definition=policy.definition,
            digest=state.digest,
        )
        context.journal(entry, policy.policy_id, policy.policy_version)
