"""Every partition has a copy of the policies. A publication is final once the clock has reached it.

A decision that was recorded after the publication need not wait for that. It is ahead of the clock too, so it can
write only immature revisions, and those are corrected if the publication is displaced.
"""

import hashlib
from datetime import datetime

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
        state.expected = None if arrival.loaded else _digest(policy)
    else:
        stored.raw = arrival.raw
        result = reconcile(context, "", None, state.stored, stored, state.rejected)
        if state.expected not in (None, _digest(state.stored.record)):
            state.expected, state.displaced = None, True
    if state.digest is None:
        first = state.stored
        state.wake = loads.just_before(first.loaded) if first.loaded else ticks.reached(first.recorded)
    count(context, policy, result)


def digest_for(state: PolicyState, recorded: datetime) -> str | None:
    """The digest for a decision record with this recorded time, or None if it has to wait for the policy."""
    return state.digest or (state.expected if state.stored and state.stored.recorded <= recorded else None)


def activate(context: Context, state: PolicyState) -> None:
    """Let decisions use the policy. The clock has reached its publication, so no earlier one can still arrive."""
    if state.digest is None and state.stored:
        policy = state.stored.record
        state.digest, state.expected = _digest(policy), None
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


def _digest(policy: Policy) -> str:
    return hashlib.sha256(msgspec.json.encode(policy.definition, order="sorted")).hexdigest()[:32]
