"""Judges a ledger: by itself, and against another that was made from the same input."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b


def key_of(record):
    return record["path"], record["decision_id"], record["target"]


def content(value):
    """A label without what may depend on the order of arrival."""
    if isinstance(value, dict):
        return {k: content(v) for k, v in value.items() if k not in ("revision", "recorded_time", "rules")}
    return [content(item) for item in value] if isinstance(value, list) else value


def fingerprint(label):
    return blake2b(json.dumps(content(label), sort_keys=True).encode(), digest_size=12).digest()


@dataclass
class Ledger:
    """Kept small, so that a ledger of millions of revisions fits."""

    final: dict = field(default_factory=dict)
    eligible: dict = field(default_factory=dict)
    ever: dict = field(default_factory=lambda: defaultdict(set))
    """Each gap, and each value read from silence, that a label has had."""
    pending: set = field(default_factory=set)
    """Labels that still await their action, and have a revision only if a gap came and went."""
    open_entries: Counter = field(default_factory=Counter)
    revisions: int = 0
    faults: list = field(default_factory=list)

    @classmethod
    def of(cls, labels, training, quarantine):
        ledger, last = cls(), {}
        for label in labels:
            ledger._add(label, last)
        ledger._check_training(training)
        ledger._add_quarantine(quarantine, last)
        return ledger

    @classmethod
    def in_folder(cls, folder):
        def lines(name):
            with (folder / f"{name}.jsonl").open() as file:
                yield from map(json.loads, file)

        return cls.of(lines("labels"), lines("training"), lines("quarantine"))

    def _add(self, label, last):
        key, time = key_of(label), datetime.fromisoformat(label["recorded_time"])
        number, before, _ = last.get(key, (0, time, ()))
        if label["revision"] != number + 1:
            self.faults.append(f"{key}: revision {label['revision']} follows {number}")
        if time < before:
            self.faults.append(f"{key}: revision {label['revision']} is dated before the one it follows")
        last[key] = label["revision"], time, tuple(label["gaps"])
        self.final[key] = fingerprint(label)
        self.eligible[key] = (label["revision"], label["value"]) if label["eligible"] else None
        for claim in (*label["gaps"], *([f"silence of {label['source']}"] if label["basis"] == "silence" else [])):
            self.ever[key].add(claim)
        self.revisions += 1
        if self.ever.get(key) and label["observation_state"] == "immature" and not (label["gaps"] or label["actions"]):
            self.pending.add(key)
        else:
            self.pending.discard(key)

    def _check_training(self, training):
        offered = {}
        for record in training:
            key, now = key_of(record), None if record.get("retracted") else (record["revision"], record["value"])
            if now and now == offered.get(key):  # A withdrawal of consent retracts what may never have been there.
                self.faults.append(f"{key}: training has a repeat")
            offered[key] = now
        for key in self.eligible.keys() | offered.keys():
            if self.eligible.get(key) != offered.get(key):
                self.faults.append(f"{key}: training has {offered.get(key)}, the label {self.eligible.get(key)}")

    def _add_quarantine(self, quarantine, last):
        entries = {}
        for entry in quarantine:
            now = (
                entry["status"],
                entry["subject"],
                entry["reason"],
                entry["path"],
                entry["decision_id"],
                entry["detail"],
            )
            before = entries.get(entry["quarantine_id"])
            if now == before or (before is None and entry["status"] == "resolved"):
                self.faults.append(f"quarantine entry {now} follows {before}")
            entries[entry["quarantine_id"]] = now
        self.open_entries = Counter(entry[1:-1] for entry in entries.values() if entry[0] == "open")
        on_labels = {("gap", gap, *key[:2]) for key, (_, _, gaps) in last.items() for gap in gaps}
        for gap in on_labels ^ {entry for entry in self.open_entries if entry[0] == "gap"}:
            self.faults.append(f"labels and quarantine disagree about {gap}")

    def faults_against(self, truth, history=True):
        """With `history`, no label may ever have had a gap or a silent value that it never had in `truth`."""
        faults = list(self.faults)
        faults += [f"{key}: lost" for key in truth.final.keys() - self.final.keys() - truth.pending]
        faults += [f"{key}: differs" for key, digest in self.final.items() if truth.final.get(key) != digest]
        faults += [f"quarantine lacks {entry}" for entry in truth.open_entries - self.open_entries]
        faults += [f"quarantine also has {entry}" for entry in self.open_entries - truth.open_entries]
        if history:
            faults += [f"{key}: false {c}" for key, claims in self.ever.items() for c in claims - truth.ever[key]]
        return faults
