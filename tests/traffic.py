"""Seeded, untidy traffic that reaches every rule: missing and late parts, moved cases, corrections, updates,
conflicts, refused records, and feeds that pause, lose outcomes and vouch for them."""

import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, tzinfo=UTC)


def settings_text(unit=timedelta(hours=1), keep='"forever"'):
    """Every wait is a few `unit`s, so the same traffic suits a simulated clock and a real one."""
    ms = unit.total_seconds() * 1000
    return f"""
[paths.desk]
link_wait = "{3 * ms:.0f}ms"
action_wait = "{5 * ms:.0f}ms"
clock_skew = "{0.1 * ms:.0f}ms"
keep = {keep}
defers = ["triage"]
attributes = ["region"]
[paths.desk.targets.needed]
window = "{8 * ms:.0f}ms"
grace = "{2 * ms:.0f}ms"
censored_by = ["general"]
revealed_by = ["specialist"]
sources.helpdesk = {{ kind = "exposed", formerly = ["hotline"] }}
sources.calls = {{ kind = "exposed" }}
sources.reopened = {{ kind = "proxy", silence = 0, silence_means = "all are reported", max_pause = "{2.5 * ms:.0f}ms" }}
sources.blind = {{ kind = "independent", windowed = false, combine = "first" }}
sources.board = {{ kind = "adjudicated" }}

[paths.ads]
requires = ["policy"]
link_wait = "{3 * ms:.0f}ms"
clock_skew = "{0.1 * ms:.0f}ms"
attribution = "last"
keep = {keep}
[paths.ads.targets.spend]
window = "{6 * ms:.0f}ms"
grace = "{2 * ms:.0f}ms"
[paths.ads.targets.spend.sources.shop]
kind = "exposed"
combine = "sum"
silence = 0
silence_means = "every order is logged"
max_pause = "{2.5 * ms:.0f}ms"
[paths.ads.targets.click]
window = "{2 * ms:.0f}ms"
grace = "{1 * ms:.0f}ms"
type = "binary"
sources.web = {{ kind = "exposed", combine = "max" }}
"""


SOURCES = {
    "desk": [("needed", name) for name in ("helpdesk", "hotline", "calls", "reopened", "reopened", "blind", "board")],
    "ads": [("spend", "shop"), ("click", "web")],
}


class Traffic:
    """Yields `(recorded, record)`. Times are whole milliseconds, as in Kafka. A conflict always comes later."""

    def __init__(self, seed, unit=timedelta(hours=1), untidy=0.1):
        self.random, self.unit, self.untidy = random.Random(seed), unit, untidy
        self.cases = 0

    def generate(self, cases, span, start=START):
        """`cases` cases that begin within `span` units, with heartbeats until all have ended, in recorded order."""
        records = self.policies(start)
        for _ in range(cases):
            records += self.case(self._after(start, 0, span))
        for step in range(0, span + 40, 2):
            records += self.heartbeats(start + step * self.unit)
        return sorted(records, key=lambda item: item[0])

    def policies(self, time):
        """Version 2 is published late, and version 3 never."""
        policy = {"type": "policy", "policy_id": "p", "event_time": time.isoformat()}
        return [
            (time, policy | {"policy_version": 1, "definition": {"threshold": 0.5}}),
            (time + 12 * self.unit, policy | {"policy_version": 2, "definition": {"threshold": 0.6}}),
        ]

    def plain_heartbeats(self, time):
        beat = {"type": "heartbeat", "event_time": time.isoformat()}
        return [beat | {"path": "desk", "source": "reopened"}, beat | {"path": "ads", "source": "shop"}]

    def heartbeats(self, time):
        """Call it every two units. A missed heartbeat may leave a hole, and a vouch or an outage may come twice."""
        records, declared = [], []
        for beat in self.plain_heartbeats(time):
            if not self._odd():
                records.append((time, beat))
            if self._odd():
                until = self._after(time, -14, 0)
                span = {"since": self._after(until, -2, 0).isoformat(), "event_time": until.isoformat()}
                declared.append((self._after(time, 0, 1), beat | span | {"type": "outage"}))
            if self._odd():
                declared.append((self._after(time, 0, 1), beat | {"since": self._after(time, -25, 0).isoformat()}))
        return records + declared + [(self._after(sent, 1, 6), record) for sent, record in declared if self._odd(2)]

    def case(self, time):
        self.cases += 1
        path, case_id, records = self.random.choice(["desk", "ads"]), f"c{self.cases}", []
        for number in range(self.random.choice([1, 1, 2, 3])):
            records += self._decision(path, case_id, f"{case_id}-{number}", self._after(time, 0, 3))
        for _ in range(self.random.choice([0, 1, 1, 2])):
            records += self._outcome(path, {"case_id": case_id}, self._after(time, -0.5, 10))
        copies = [(self._after(recorded, 0.01, 4), record) for recorded, record in records if self._odd()]
        return records + copies

    def _decision(self, path, case_id, decision_id, time):
        choice, ids = self.random.choice, {"path": path, "decision_id": decision_id}
        score = {"type": "recommendation", "model": "m", "model_version": 7, "score": round(self.random.random(), 3)}
        score |= {"recommended": choice(["general", "specialist"]), "attributes": {"region": choice("ns"), "age": 40}}
        score["case_id"] = f"c{self.cases - 1}" if self._odd() else case_id
        decision = {"type": "decision", "selected": choice(["general", "specialist", "triage"]), "policy_id": "p"}
        decision["policy_version"] = choice([2, 3, None]) if self._odd() else 1
        decision["case_id"] = None if self._odd() else case_id
        action = {"type": "action", "action": choice(["general", "specialist", "specialist"]), "event_id": "a"}
        action["action"] = "letter" if self._odd() else action["action"]
        parts = [(score, self._after(time, -0.2, 0)), (decision, time), (action, self._after(time, 0, 2))]
        if self._odd():
            parts.append((score | {"model_version": 8, "shadow": True}, time))
        if self._odd():
            later = {
                "action": choice(["general", "specialist", "letter"]),
                "sequence": choice([None, 1]),
                "event_id": "b",
            }
            parts.append((action | later | {"position": 0 if self._odd() else None}, parts[2][1]))
        records = [self._sent(ids | part, when) for part, when in parts if not self._odd(0.5)]
        if records and self._odd(0.3):
            recorded, record = choice(records)
            records.append((self._after(recorded, 1, 2), record | {"consent": False}))
        for _ in range(choice([0, 1, 1, 2])):
            records += self._outcome(path, {"decision_id": decision_id}, self._after(time, -0.5, 10))
        return records

    def _outcome(self, path, ids, time):
        target, source = self.random.choice(SOURCES[path])
        outcome = ids | {"type": "outcome", "path": path, "target": target, "value": self.random.choice([0, 1, 1])}
        outcome |= {"source": "stranger" if self._odd(0.1) else source, "event_id": f"o{self.random.getrandbits(40)}"}
        if self._odd(0.5):
            outcome["value"] = self.random.choice(["NA", "yes", "0", 2])
        records = [self._sent(outcome, time)]
        if self._odd(0.5):
            records.append(self._sent(outcome | {"event_id": f"t{outcome['event_id']}", "value": 1}, time))
        while self._odd(1.5):
            corrects = "lost" if self._odd() else self.random.choice(records)[1]["event_id"]
            fix = {"corrects": corrects, "event_id": f"x{self.random.getrandbits(40)}"}
            records.append(
                self._sent(outcome | fix | {"value": self.random.choice([None, 0, 1])}, self._after(time, 0, 6))
            )
        if self._odd(0.3):
            records.append(
                (self._after(records[0][0], 1, 2), records[0][1] | {"value": int(outcome["value"] in (0, "0"))})
            )
        elif self._odd():
            for sequence in range(self.random.randint(1, 3)):
                update = {"sequence": sequence, "value": self.random.choice([None, 0, 1])}
                records.append(self._sent(outcome | update, self._after(time, -1, 1)))
        return records

    def _sent(self, record, time):
        delay = (3, 9) if self._odd() else (0, 0.5)
        return self._after(time, *delay), record | {"event_time": time.isoformat()}

    def _odd(self, weight=1.0):
        return self.random.random() < self.untidy * weight

    def _after(self, time, least, most):
        return time + timedelta(milliseconds=round(self.random.uniform(least, most) * self.unit.total_seconds() * 1000))
