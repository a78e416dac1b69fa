"""Derives the label of each target from a decision's records."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import astuple

from sidecar.rules import advice, mature_gaps, quarantine, ticks
from sidecar.rules.advice import Advice
from sidecar.rules.codes import Ineligibility, ObservationState, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import DecisionState, Wait, mature_queue, policy_key, source_queue
from sidecar.rules.ledger import ActionOut, DecisionOut, LabelContent, PolicyRef, Reading, RecommendationOut
from sidecar.rules.parts import ACTION, DECISION, POLICY, RECOMMENDATION, PartFlags, required
from sidecar.rules.readings import Evidence, observe
from sidecar.rules.records import Decision, Outcome, Recommendation, StoredRecord, order
from sidecar.rules.rulebook import PathRules
from sidecar.rules.view import View, in_force, view_of

Gaps = dict[Reason, Advice | None]
"""Each gap with the advice that would close it. None stands for the general text in `quarantine.GAPS`."""
_LATEST = datetime.max.replace(tzinfo=UTC)
_NO_EVIDENCE = Evidence()
# Most revisions need these, and looking a member up on its enum is slow.
_IMMATURE, _NO_VALUE, _OPEN = ObservationState.IMMATURE, Ineligibility.NO_VALUE, View.OPEN


def defining_record(state: DecisionState) -> StoredRecord[Any] | None:
    """The record that gives the decision its time: the decision record, or else the first live recommendation."""
    return state.decision or _first_live(state)


def case_of(state: DecisionState, decision_id: str) -> str:
    if state.decision and state.decision.record.case_id:
        return state.decision.record.case_id
    first = _first_live(state)
    return (first and first.record.case_id) or state.own_case or decision_id


def _first_live(state: DecisionState) -> StoredRecord[Recommendation] | None:
    for stored in state.recommendations:
        if not stored.record.shadow:
            return stored
    return None


class LabelBuilder:
    """Builds a decision's labels as of the clock. What all of its targets share is worked out once, at the start."""

    __slots__ = (
        "_context",
        "_first_seen",
        "_path",
        "_policy",
        "_recommendation",
        "_state",
        "awaited",
        "case_id",
        "deadline",
        "decision_id",
        "decision_time",
        "gaps",
        "linked",
        "missing",
        "overdue",
        "waits",
    )

    def __init__(self, context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
        assert state.membership, "a decision joins its case before it is derived"
        self._context, self._path, self._state = context, path, state
        self.decision_id = decision_id
        self.case_id, self.decision_time = state.membership.case_id, state.membership.decision_time
        self.gaps: Gaps = (
            {Reason.TOO_LARGE: None} if state.overflow or state.case_overflow or state.case_outcomes_overflow else {}
        )
        self.overdue = 0
        """If not 0, `feed_outage` is not written before this tick, since overdue reports may still fill the hole."""
        self.awaited = self.missing = 0
        self.deadline: datetime | None = None
        """The next deadline that can change a label."""
        self.waits: list[Wait] = []
        self._policy: PolicyRef | None = None
        self._recommendation: StoredRecord[Recommendation] | None = None
        present, needed = self._read_records(), required(path.requires)
        self.linked = needed & present
        if absent := needed & ~present:
            self._await(absent)

    def _read_records(self) -> PartFlags:
        """Return the parts that are present."""
        state = self._state
        present, first_seen = ACTION if state.actions else 0, _LATEST
        if decision := state.decision:
            present |= DECISION | self._read_policy(decision.record, decision.recorded)
            first_seen = decision.recorded
        for stored in state.recommendations:
            if not stored.record.shadow:
                if stored.recorded < first_seen:
                    first_seen = stored.recorded
                if stored.record.event_time <= self.decision_time + self._path.clock_skew:
                    self._recommendation = stored
                    present |= RECOMMENDATION
        self._first_seen = first_seen
        return present

    def _parts(self) -> list[StoredRecord[Any]]:
        """The records that bear on every label: the actions, the decision record and the live recommendations."""
        state = self._state
        parts: list[StoredRecord[Any]] = [*state.actions, state.decision] if state.decision else [*state.actions]
        for stored in state.recommendations:
            if not stored.record.shadow:
                parts.append(stored)
        return parts

    def _read_policy(self, decision: Decision, recorded: datetime) -> PartFlags:
        if decision.policy_id is None or decision.policy_version is None:
            return 0
        key = policy_key(decision.policy_id, decision.policy_version)
        digest = self._context.facts.policy_digest(key, recorded)
        self._policy = PolicyRef(decision.policy_id, decision.policy_version, digest)
        if digest is None:
            self.waits.append(Wait(key, ticks.micros(recorded)))
            return 0
        return POLICY

    def _await(self, absent: PartFlags) -> None:
        """An absent part is awaited until its deadline has passed, and is then a gap."""
        if absent & ~ACTION and not self._passed(self._first_seen + self._path.link_wait):
            self.awaited = absent & ~ACTION
        if absent & ACTION and not self._passed(self._first_seen + self._path.action_wait):
            self.awaited |= ACTION
        if missing := absent & ~self.awaited:
            # With no decision record, nothing is known about the policy.
            self.missing = missing & ~POLICY if missing & DECISION else missing
            reasons = {
                DECISION: Reason.MISSING_DECISION,
                RECOMMENDATION: Reason.MISSING_RECOMMENDATION,
                ACTION: Reason.MISSING_ACTION,
                POLICY: Reason.UNKNOWN_POLICY if self._policy else Reason.MISSING_POLICY_VERSION,
            }
            self.gaps |= {reason: None for part, reason in reasons.items() if self.missing & part}

    def _passed(self, deadline: datetime) -> bool:
        """Whether the deadline has passed. If it has not, it becomes a candidate for `self.deadline`."""
        if self._context.clock > deadline:
            return True
        if self.deadline is None or deadline < self.deadline:
            self.deadline = deadline
        return False

    def is_mature(self, name: str, window_end: datetime) -> bool:
        """Whether the target's label is mature. The deadline or queue that can next change it is noted on the way."""
        target = self._path.targets[name]
        later = window_end if window_end > self._first_seen else self._first_seen
        if not self._passed(later + target.grace) or self.awaited:
            return False
        for source in target.silent:
            heard = self._context.facts.heard(self._path.name, source)
            if heard is None or heard < window_end:
                self.waits.append(Wait(source_queue(self._path.name, name, source), ticks.micros(window_end)))
                return False
        if target.silent:
            self.waits.append(Wait(mature_queue(self._path.name, name), ticks.micros(window_end)))
        return True

    def evidence(self, name: str, window_end: datetime) -> Evidence:
        state = self._state
        if not (state.outcomes or state.case_outcomes):
            return _NO_EVIDENCE
        evidence, target = Evidence(), self._path.targets[name]
        found: list[tuple[StoredRecord[Outcome], str | None]] = []
        for stored in state.outcomes:
            if stored.record.target == name and not stored.due:
                found.append((stored, self.decision_id))
        if state.case_outcomes:
            # The decision time may have moved since the case assigned these outcomes, so check them again.
            earliest = self.decision_time - self._path.clock_skew
            for stored in state.case_outcomes:
                if stored.record.target == name and stored.record.event_time >= earliest:
                    found.append((stored, None))
            if state.outcomes:
                found.sort(key=_outcome_order)
        for stored, decision_id in found:
            evidence.add(self._path, target, window_end, stored, decision_id)
        return evidence

    def gaps_of(self, name: str, evidence: Evidence) -> Gaps:
        """The gaps that a label has whether or not it is mature."""
        path, gaps = self._path, self.gaps.copy()
        if evidence.undeclared_source:
            gaps[Reason.UNKNOWN_SOURCE] = advice.unknown_source(path.name, name, evidence.undeclared_source)
        if evidence.mistyped_source:
            gaps[Reason.INVALID] = advice.invalid(path.name, name, path.targets[name], evidence.mistyped_source)
        # A part can be contested only if the decision has rejected some record.
        if self._state.rejected or evidence.contested:
            gaps |= self._conflict(evidence)
        return gaps

    def _conflict(self, evidence: Evidence) -> Gaps:
        contested = [*((self.decision_id, part) for part in self._parts() if part.contested), *evidence.contested]
        ids = [
            quarantine.conflict_id(self._path.name, decision_id, conflict.digest)
            for decision_id, stored in contested
            for conflict in stored.conflicts
        ]
        return {Reason.CONFLICT: advice.conflict(ids) if ids else None} if contested else {}

    def _conclude(
        self, name: str, window_end: datetime, evidence: Evidence, gaps: Gaps
    ) -> tuple[ObservationState, Reading | None, list[Reading]]:
        """Work out the state of a mature label as if it had no gap, then add to `gaps` each reason to doubt that."""
        context, path, state, target = self._context, self._path, self._state, self._path.targets[name]
        view, unlisted = view_of(target, state.decision.record if state.decision else None, state.actions, window_end)
        readings = evidence.readings(target, read_silence=view is _OPEN)
        would_be, reading = observe(target, readings, blocked=view is not _OPEN)
        if outage := mature_gaps.feed_outage(
            context, path, name, would_be, self.decision_time, window_end, state.loaded
        ):
            gaps[Reason.FEED_OUTAGE] = outage
            # `is_mature` queues only labels with a silent source, and a vouch must find this one too.
            if not target.silent:
                self.waits.append(Wait(mature_queue(path.name, name), ticks.micros(window_end)))
            self.overdue = max(self.overdue, context.facts.overdue(path.name, outage.source or ""))
        if unusable := mature_gaps.unusable_record(path, name, self.decision_id, state):
            gaps[Reason.UNUSABLE_RECORD] = unusable
        # With no action at all there is nothing to list, and the gap missing_decision already covers it.
        if unlisted and view is View.UNCLEAR and would_be == ObservationState.CENSORED:
            gaps[Reason.UNKNOWN_ACTION] = advice.unknown_action(path.name, name, unlisted)
        if evidence.counted:
            gaps |= mature_gaps.of_readings(path, name, would_be, readings, evidence)
        return (ObservationState.UNKNOWN, None, readings) if gaps else (would_be, reading, readings)

    def _has_consent(self, name: str, evidence: Evidence) -> bool:
        """Whether no record withholds consent. One that is on no label still counts after its entry is dismissed."""
        for part in self._parts():
            if part.record.consent is False or part.withdrawn:
                return False
        for stored in mature_gaps.unplaced_outcomes(name, self._state):
            if stored.dismissed and any(one.withdrawn for one in (stored, *stored.corrections)):
                return False
        return evidence.consent

    def label(self, name: str, window_end: datetime, mature: bool, evidence: Evidence, gaps: Gaps) -> LabelContent:
        """Build the label of one target. If it is mature, its further gaps are added to `gaps` in place."""
        path, state, target = self._path, self._state, self._path.targets[name]
        decision = state.decision.record if state.decision else None
        recommendation = self._recommendation.record if self._recommendation else None
        selected = decision.selected if decision else None
        recommended = recommendation.recommended if recommendation else None

        action = in_force(state.actions, window_end)[-1].action if state.actions else selected
        if mature:
            observation_state, reading, readings = self._conclude(name, window_end, evidence, gaps)
        else:
            observation_state, reading, readings = _IMMATURE, None, evidence.readings(target, read_silence=False)
        ineligible: list[str] = []
        if reading is None:
            ineligible.append(_NO_VALUE)
        else:
            if observation_state not in target.train_on:
                ineligible.append(Ineligibility.STATE)
            if reading.model_derived:
                ineligible.append(Ineligibility.MODEL_DERIVED)
        if not self._has_consent(name, evidence):
            ineligible.append(Ineligibility.NO_CONSENT)

        chosen, others, actions, decision_id = None, [], [], self.decision_id
        for stored in state.recommendations:
            shown = _for_ledger_with_added(RecommendationOut, stored, decision_id)
            if stored is self._recommendation:
                chosen = shown
            else:
                others.append(shown)
        for taken in state.actions:
            actions.append(_for_ledger_with_added(ActionOut, taken, decision_id))
        attributes = (recommendation and recommendation.attributes) or {}
        if decision and decision.attributes:
            attributes = attributes | decision.attributes
        value, source, basis = (reading.value, reading.source, reading.basis) if reading else (None, None, None)
        traceable, eligible = not gaps, not ineligible
        overridden = selected is not None and action != selected and selected not in path.defers
        disagrees = recommended is not None and action is not None and action != recommended
        # Passing this many fields by name would take as long as all the rest.
        return LabelContent(
            path.name,
            decision_id,
            self.case_id,
            name,
            observation_state,
            value,
            source,
            basis,
            traceable,
            sorted(gaps) if gaps else [],
            eligible,
            ineligible,
            self.decision_time,
            window_end,
            action,
            overridden,
            disagrees,
            attributes,
            chosen,
            others,
            _for_ledger(DecisionOut, state.decision, decision_id) if state.decision else None,
            self._policy,
            actions,
            evidence.outcomes,
            readings,
        )


def _outcome_order(found: tuple[StoredRecord[Outcome], str | None]) -> Any:
    stored, _ = found
    return order(stored)


def _for_ledger_with_added(kind: Any, stored: StoredRecord[Any], decision_id: str) -> Any:
    """The record's last field was added after format 1, so it comes last in the ledger too."""
    fields = astuple(stored.record)
    return kind(*fields[:-1], decision_id, stored.recorded, fields[-1])


def _for_ledger(kind: Any, stored: StoredRecord[Any], decision_id: str) -> Any:
    return kind(*astuple(stored.record), decision_id, stored.recorded)
