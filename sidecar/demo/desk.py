"""One ticket's life: what is true of it, how it is routed, and what each system then reports.

At a biased desk, the final status is bent in two ways. Specialists book most enterprise tickets as specialist work,
needed or not. And a customer who is stuck in the general queue often gives up, so that the ticket closes as an
ordinary one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any

from sidecar.demo.models import Features, Model
from sidecar.demo.settings import PATH, TARGET

Record = dict[str, Any]
SPECIALIST, GENERAL, TRIAGE = "specialist", "general_queue", "triage"
SAMPLED = 0.5
"""The share of tickets that the standing blind review draws."""
_MISJUDGED = 0.02

NEED = Model("truth", -1.3, {"complexity": 1.5, "error_logs": 1.7})
"""The chance that a ticket really needs a specialist. Neither plan nor language plays a part."""
ROUTER = Model("v1", -0.9, {"complexity": 1.2})


@dataclass(frozen=True)
class Policy:
    version: str
    threshold: float
    triage_from: float
    explore: float = 0.05
    """The share of tickets that go to a specialist whatever their score."""

    def record(self, time: datetime) -> Record:
        definition = {"threshold": self.threshold, "triage_from": self.triage_from, "explore": self.explore}
        return _record("policy", time, policy_id="routing", policy_version=self.version, definition=definition)

    def select(self, score: float, random: Random) -> tuple[str, float]:
        """The route, and the probability with which it was chosen."""
        if score >= self.threshold:
            return SPECIALIST, 1.0
        if random.random() < self.explore:
            return SPECIALIST, self.explore
        return TRIAGE if score >= self.triage_from else GENERAL, 1 - self.explore


FIRST_POLICY, SECOND_POLICY = Policy("1", 0.45, 0.35), Policy("2", 0.55, 0.4)


@dataclass(frozen=True)
class Ticket:
    id: str
    opened: datetime
    plan: str
    language: str
    features: Features
    needs_specialist: bool


class Desk:
    """Every delay is a share of `window`, so the same desk can run over weeks or over a minute."""

    def __init__(self, random: Random, window: timedelta, *, biased: bool = True) -> None:
        self._random, self._window, self._biased = random, window, biased

    def open(self, ticket_id: str, time: datetime) -> Ticket:
        enterprise = self._chance(0.35)
        features = {
            "complexity": round(4 * self._random.gauss(0, 1)) / 4,
            "error_logs": round(2 * self._random.gauss(0, 1)) / 2,
            "enterprise": float(enterprise),
        }
        plan, language = "enterprise" if enterprise else "standard", "other" if self._chance(0.25) else "english"
        return Ticket(ticket_id, time, plan, language, features, self._chance(NEED.score(features)))

    def handle(
        self,
        ticket: Ticket,
        policy: Policy,
        shadows: Sequence[Model] = (),
        *,
        names_version: bool = True,
        reviewed_from: datetime | None,
    ) -> Iterator[Record]:
        """Everything that is reported about the ticket. The standing review may draw it, unless its start is None."""
        for model in (ROUTER, *shadows):
            yield self._recommendation(ticket, model)
        selected, propensity = policy.select(ROUTER.score(ticket.features), self._random)
        yield self._about(
            ticket,
            "decision",
            ticket.opened + timedelta(milliseconds=40),
            selected=selected,
            policy_id="routing",
            policy_version=policy.version if names_version else None,
            threshold=policy.threshold,
            propensity=propensity,
        )
        route, reason = self._staff_choice(ticket, selected)
        yield self._action(ticket, self._later(ticket, 0.003, 0.02), route, reason)
        yield from self._aftermath(ticket, route, reviewed_from)

    def judge(self, ticket: Ticket) -> bool:
        """What a blind reviewer says."""
        return ticket.needs_specialist != self._chance(_MISJUDGED)

    def _recommendation(self, ticket: Ticket, model: Model) -> Record:
        score, live = model.score(ticket.features), model is ROUTER
        return self._about(
            ticket,
            "recommendation",
            ticket.opened,
            model="router",
            model_version=model.version,
            score=round(score, 4),
            recommended=SPECIALIST if score >= 0.5 else GENERAL,
            features=ticket.features if live else None,
            attributes={"plan": ticket.plan, "language": ticket.language} if live else None,
            shadow=None if live else True,
        )

    def _staff_choice(self, ticket: Ticket, selected: str) -> tuple[str, str | None]:
        if selected != SPECIALIST and ticket.plan == "enterprise" and self._chance(0.6):
            return SPECIALIST, "key_account"
        if selected == TRIAGE:
            return SPECIALIST if self._chance(0.7 if ticket.needs_specialist else 0.3) else GENERAL, None
        if selected == SPECIALIST and ticket.plan == "standard" and self._chance(0.15):
            return GENERAL, "specialists_busy"
        return selected, None

    def _aftermath(self, ticket: Ticket, route: str, reviewed_from: datetime | None) -> Iterator[Record]:
        needed = ticket.needs_specialist
        stuck = needed and route == GENERAL
        if self._chance((0.3 if ticket.language == "english" else 0.1) if stuck else 0.04):
            reopened = self._later(ticket, 0.15, 0.5)
            yield self._outcome(ticket, reopened, "reopened", True)
            if stuck:
                route = SPECIALIST
                yield self._action(ticket, reopened + self._window * 0.01, route, "reopened")
        bent = route == SPECIALIST and (needed or self._chance(0.85 if ticket.plan == "enterprise" else 0.05))
        status = bent if self._biased else needed
        if self._chance(0.98):  # The others are never closed.
            yield self._outcome(ticket, self._later(ticket, 0.55, 0.9), "helpdesk", status, saw_model_output=True)
        if reviewed_from and self._chance(SAMPLED):
            verdict, time = self.judge(ticket), max(reviewed_from, self._later(ticket, 0.3, 0.9))
            yield self._outcome(ticket, time, "blind_qa", verdict, sample_probability=SAMPLED)
            if verdict != status and self._chance(0.1):
                yield self._outcome(ticket, self._later(ticket, 1.1, 1.4), "board", needed, saw_model_output=True)

    def _action(self, ticket: Ticket, time: datetime, route: str, reason: str | None) -> Record:
        actor = f"staff-{self._random.randint(1, 12)}"
        return self._about(ticket, "action", time, action=route, actor=actor, reason=reason, saw_model_output=True)

    def _outcome(self, ticket: Ticket, time: datetime, source: str, value: bool, **fields: Any) -> Record:
        return self._about(ticket, "outcome", time, target=TARGET, source=source, value=int(value), **fields)

    def _about(self, ticket: Ticket, kind: str, time: datetime, **fields: Any) -> Record:
        return _record(kind, time, path=PATH, decision_id=ticket.id, **fields)

    def _later(self, ticket: Ticket, earliest: float, latest: float) -> datetime:
        return ticket.opened + timedelta(
            seconds=round(self._window.total_seconds() * self._random.uniform(earliest, latest), 1) + 0.1
        )

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def heartbeat(time: datetime, since: datetime | None = None) -> Record:
    """A heartbeat of the source `reopened`. Without them, a quiet period would look the same as an outage."""
    return _record("heartbeat", time, path=PATH, source="reopened", since=since)


def _record(kind: str, time: datetime, **fields: Any) -> Record:
    return {"type": kind, "event_time": time} | {name: value for name, value in fields.items() if value is not None}
