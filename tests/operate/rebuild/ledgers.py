"""Rebuilds the ledger in a folder, and reads the result."""

import json
from collections import Counter

from sidecar.operate.rebuild.remapping import Remapping
from sidecar.operate.rebuild.run import Request, rebuild
from sidecar.operate.rebuild.source import Source
from sidecar.settings import parse_settings


def request(old, text, trust_silence=False, **remapping):
    settings = parse_settings(text)
    return Request(settings, Source(settings, old), Remapping(**remapping), trust_silence)


def rebuilt(old, text, name="rebuilt", **options):
    rebuild(request(old, text, **options), out := old.parent / name)
    return out


def lines(folder, stream):
    return [json.loads(line) for line in (folder / f"{stream}.jsonl").read_bytes().splitlines()]


def final(folder):
    """The last revision of each label, without what depends on its history. An id's second decision is number 2."""
    found, uses = {}, Counter()
    for label in lines(folder, "labels"):
        key = label["path"], label["decision_id"], label["target"]
        uses[key] += label["revision"] == 1
        found[*key, uses[key]] = {k: v for k, v in label.items() if k not in ("revision", "recorded_time", "rules")}
    return found


def differences(one, other):
    """The fields in which the final labels of two ledgers differ."""
    one, other = final(one), final(other)
    pairs = [(key, one.get(key, {}), other.get(key, {})) for key in sorted(one | other)]
    return [
        (key, name, a.get(name), b.get(name)) for key, a, b in pairs for name in a | b if a.get(name) != b.get(name)
    ]


def says(folder, target="needed"):
    """By decision id: the value, or else the gaps, or else the state."""
    return {
        key[1]: label["gaps"] or label["observation_state"] if label["value"] is None else label["value"]
        for key, label in final(folder).items()
        if key[2] == target
    }


def training(folder):
    last = {(row["decision_id"], row["target"]): row for row in lines(folder, "training")}
    return {key: row["value"] for key, row in last.items() if not row.get("retracted")}


def open_entries(folder):
    last = {entry["quarantine_id"]: entry for entry in lines(folder, "quarantine")}
    return [entry for entry in last.values() if entry["status"] == "open"]
