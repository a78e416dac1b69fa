"""A support desk that drives the engine in tests: records are recorded now, and the clock is moved by hand."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from sidecar.intake.native import parse_json
from sidecar.join.engine import Engine
from sidecar.join.routing import encoded
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.rules import ticks
from sidecar.rules.ledger import JournalEntry, Label, QuarantineEntry, to_json
from sidecar.rules.records import Origin
from sidecar.runtime.live import losses
from sidecar.runtime.metrics import Metrics, PartitionView
from sidecar.settings import parse_settings

START = datetime(2025, 3, 1, tzinfo=UTC)
SOURCES = {
    "helpdesk": 'kind = "exposed"',
    "blind_qa": 'kind = "independent", windowed = false',
    "board": 'kind = "adjudicated"',
    "survey": 'kind = "proxy"',
    "llm": 'kind = "proxy", model_derived = true',
}
SILENT = 'kind = "proxy", silence = 0, silence_means = "every reopening is reported"'


def at(**since_start):
    return START + timedelta(**since_start)


def settings_text(path="", target="", more="", window="14d", name="support", **sources):
    """`path` and `target` are further lines for those tables. A source given as None is left out."""
    lines = "\n".join(f"{source} = {{ {how} }}" for source, how in (SOURCES | sources).items() if how)
    return f"""
        [paths.{name}]
        {path}
        [paths.{name}.targets.needed]
        window = "{window}"
        {target}
        [paths.{name}.targets.needed.sources]
        {lines}
        {more}
    """


class Desk:
    """Every step goes through the store into a new engine, so nothing can rest on what stayed in memory."""

    def __init__(self, *, publish=True, **settings):
        self._settings = parsed = parse_settings(settings_text(**settings))
        self.rules = parsed.rulebook()
        self.now = START
        self._outputs = []
        self._unreached = ticks.BEGINNING
        self._store = SqliteStore(":memory:", durable=False)
        self._engine = Engine(self.rules, self._store)
        self._metrics = Metrics(self.rules, parsed.min_groups())
        self._line = 0
        if publish:
            self.now -= timedelta(days=1)
            self.publish("1")
            self.now = START
            self._advance(self._unreached)

    def send(self, *records, recorded=None, partition=-1):
        messages = []
        for record in records:
            self._line += 1
            data = record if isinstance(record, bytes) else to_json(record)
            messages.append(parse_json(data, Origin("events", partition, self._line), recorded or self.now, None))
        self._receive(messages, recorded)

    def lose_input(self, since, until):
        """What a worker declares when an operator accepts the loss of a native topic's records."""
        origin = Origin("provenance.outcomes", 0, 7)
        self._receive(list(losses.outages(self._settings, self.rules, origin, since, until, "expired")), None)

    def _receive(self, messages, recorded):
        if recorded is None:  # With `recorded`, they are read ahead of the clock.
            self._unreached = max(ticks.reached(self.now), self._engine.tick + 1)
        keys, messages = encoded(messages)
        while keys:
            done = self._engine.receive(keys, messages)
            keys, messages = keys[done:], messages[done:]
            self._save()

    def record(self, kind, decision_id=None, **fields):
        return {"type": kind, "path": "support", "decision_id": decision_id, "event_time": self.now} | fields

    def publish(self, version, **fields):
        policy = {"policy_id": "routing", "policy_version": version, "definition": {"threshold": 0.5}}
        self.send(self.record("policy", **policy | fields))

    def recommend(self, decision_id, **fields):
        usual = {"model": "router", "model_version": "v1", "score": 0.8, "recommended": "specialist"}
        self.send(self.record("recommendation", decision_id, **usual | fields))

    def select(self, decision_id, selected="specialist", *, recorded=None, **fields):
        usual = {"selected": selected, "policy_id": "routing", "policy_version": "1"}
        self.send(self.record("decision", decision_id, **usual | fields), recorded=recorded)

    def act(self, decision_id, action="specialist", **fields):
        self.send(self.record("action", decision_id, action=action, **fields))

    def decide(self, decision_id, selected="specialist", **fields):
        """All three parts. The fields go on the decision record."""
        self.recommend(decision_id, event_time=fields.get("event_time", self.now))
        self.select(decision_id, selected, **fields)
        self.act(decision_id, selected, event_time=fields.get("event_time", self.now))

    def report(self, decision_id, source="helpdesk", value=1, *, recorded=None, **fields):
        outcome = {"target": "needed", "source": source, "value": value}
        self.send(self.record("outcome", decision_id, **outcome | fields), recorded=recorded)

    def report_case(self, case_id, source="helpdesk", value=1, **fields):
        self.report(None, source, value, case_id=case_id, **fields)

    def heartbeat(self, source="reopened", **fields):
        self.send(self.record("heartbeat", source=source, **fields))

    def vouch(self, source="reopened", since=START, **fields):
        self.heartbeat(source, since=since, **fields)

    def outage(self, since, until, source="reopened", **fields):
        self.send(self.record("outage", source=source, since=since, event_time=until, **fields))

    def dismiss(self, reason, subject="record"):
        """Every open entry with this reason."""
        for entry in self.open_entries():
            if (entry.reason, entry.subject) == (reason, subject):
                bare = msgspec.to_builtins(entry) | {"record": None, "record_encoding": None}
                self.send({"type": "resolution", "event_time": self.now, "entry": bare, "reason": "looked into"})

    def control(self, kind, decision_id=None, **fields):
        """Send a record as the control topic would bring it. A partition of -1 stands for a file."""
        self.send(self.record(kind, decision_id, target="needed") | fields, partition=0)

    def wait(self, **length):
        """Move the clock on. Until the test looks at a result, records can still come at the new instant."""
        self.now += timedelta(**length)
        self._unreached = ticks.reached(self.now)
        self._advance(self._unreached - 1)

    def pass_deadlines(self):
        """Move the clock just past now, and no further."""
        self._advance(ticks.passed(self.now))

    def wait_until_mature(self):
        """Past the usual window and grace."""
        self.wait(days=14, hours=1, seconds=1)

    def change_settings(self, sweep=True, **settings):
        self._advance(self._unreached)
        self.rules = self._metrics.rules = parse_settings(settings_text(**settings)).rulebook().after(self.rules)
        self._engine.adopt(self.rules)
        self._save()
        while sweep and self._engine.is_sweeping:
            self.sweep(2)
        self.wait(seconds=1)

    @property
    def is_sweeping(self):
        self._advance(self._unreached)
        return self._engine.is_sweeping

    def sweep(self, budget):
        self._engine.sweep(budget)
        self._save()

    def _advance(self, tick):
        if tick > self._engine.tick:
            while not self._engine.advance(tick):
                self._save()
            self._save()

    @property
    def outputs(self):
        self._advance(self._unreached)
        return self._outputs

    def _save(self):
        batch = self._engine.drain()
        self._store.save(batch.changes)
        self._outputs += batch.outputs
        self._metrics.add(batch.counts)
        self._engine = Engine(self.rules, self._store, batch.progress)
        if self._engine.has_backlog:
            self._save()

    def _read(self, stream, kind):
        return [msgspec.json.decode(value, type=kind) for name, _, value in self.outputs if name == stream]

    def revisions(self, decision_id, target="needed"):
        return [one for one in self._read("labels", Label) if (one.decision_id, one.target) == (decision_id, target)]

    def label(self, decision_id, target="needed"):
        return self.revisions(decision_id, target)[-1]

    def says(self, decision_id, target="needed"):
        label = self.label(decision_id, target)
        return label.observation_state, label.value

    def gaps(self, decision_id, target="needed"):
        return self.label(decision_id, target).gaps

    def advice(self, gap):
        (entry,) = [entry for entry in self.open_entries() if (entry.reason, entry.subject) == (gap, "gap")]
        return entry.detail

    def values_on(self, decision_id):
        return [outcome.value for outcome in self.label(decision_id).outcomes]

    def training(self):
        """What a consumer of the training stream is sent: each decision id with its value, or with `retracted`."""
        sent = [(json.loads(key)[1], value) for name, key, value in self.outputs if name == "training"]
        return [(decision_id, json.loads(value)["value"] if value else "retracted") for decision_id, value in sent]

    def entries(self):
        return self._read("quarantine", QuarantineEntry)

    def open_entries(self):
        return [entry for entry in {e.quarantine_id: e for e in self.entries()}.values() if entry.status == "open"]

    def open_reasons(self):
        return sorted(entry.reason for entry in self.open_entries())

    def journal(self, kind):
        return [entry for entry in self._read("journal", JournalEntry) if entry.type == kind]

    def samples(self):
        self._advance(self._unreached)
        self._metrics.partitions[0] = PartitionView.of(self._engine)
        families = text_string_to_metric_families(generate_latest(self._metrics.registry).decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        found = [
            s.value for s in self.samples() if s.name == f"provenance_{name}" and labels.items() <= s.labels.items()
        ]
        assert found, f"no series of {name} has {labels}"
        return sum(found)

    def stored_keys(self):
        """The keys of the stored decisions and cases, and every index entry."""
        self._advance(self._unreached)
        keys = [row[0] for row in self._store._db.execute("SELECT key FROM state") if row[0][:1] in b"dc"]
        return keys + self._store.scan(b"", b"\xff", 100)

    def close(self):
        """Check what must hold at the end of any test."""
        last = {}
        for label in self._read("labels", Label):
            before = last.get(key := to_json((label.path, label.decision_id, label.target)))
            if label.revision > 1:
                assert label.revision == before.revision + 1
                assert label.recorded_time >= before.recorded_time
            assert label.traceable == (not label.gaps)
            assert label.eligible == (not label.ineligible)
            last[key] = label
        training = {key: value for name, key, value in self.outputs if name == "training"}
        trained = {key: msgspec.json.decode(value, type=Label) for key, value in training.items() if value}
        if not (self.journal("erasure") or self.journal("withdrawal") or self.journal("hold")):
            assert trained == {key: label for key, label in last.items() if label.eligible}
        levels = self._engine.levels
        gauge = Counter({key[1]: count for key, count in levels.items() if key[0] == "quarantine_open"})
        assert gauge == Counter(self.open_reasons())
        self._store.close()
