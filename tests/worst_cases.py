"""Records within the limits on input that make the largest values the join writes. They do not compress."""

import base64
import json
import random
from datetime import timedelta

SETTINGS = """
[paths.p]
requires = []
link_wait = "1s"
attributes = ["wide"]
[paths.p.targets.t]
window = "1s"
grace = "1s"
type = "category"
sources.s = { kind = "exposed" }
"""
MOST_BYTES = 8_000_000
_random = random.Random(0)


def noise(size):
    return base64.b64encode(_random.randbytes(size * 3 // 4)).decode()


def worst_cases(time):
    """By name: the records, each as its native topic and bytes, and what the decision of that name must say."""

    def record(kind, decision_id=None, ms=0, **fields):
        usual = {"decision": {"selected": "a"}, "outcome": {"target": "t", "source": "s"}}.get(kind, {})
        stamp = (time + timedelta(milliseconds=ms)).isoformat()
        whole = {"type": kind, "path": "p", "decision_id": decision_id, "event_time": stamp} | usual | fields
        text = json.dumps(whole, separators=(",", ":"), ensure_ascii=False).replace("1000000000000000.0", "1e15")
        return "policies" if kind == "policy" else f"{kind}s", text.encode()

    def shadows(name, reasons):
        fields = {"model": "m", "shadow": True, "reasons": reasons}
        return [record("recommendation", name, model_version=n, **fields) for n in range(4)]

    def updated(name=None, **ids):
        small = [record("outcome", name, n, event_id=n, value="x", **ids) for n in range(9)]
        return small + [record("outcome", name, n, event_id=n, value=noise(10**6), sequence=1, **ids) for n in range(9)]

    wide, four_bytes = [1e15] * 200_000, list(map(chr, range(0x20000, 0x2A000)))
    long_ids = ["".join(_random.choices(four_bytes, k=1024)) for _ in range(2100)]
    found = {
        "numbers that grow": (
            [record("recommendation", "numbers that grow", model="m", model_version=n, reasons=wide) for n in range(3)],
            "too_large",
        ),
        "doubles": (shadows("doubles", _random.choices([n / 10 for n in range(10, 99)], k=255_000)), "too_large"),
        "updates": (updated("updates"), "too_large"),
        "updates in a case": (updated(case_id="updates in a case"), "too_large"),
        "originals": (
            [record("outcome", case_id="originals", ms=-60_000 - n, value=noise(1_040_000)) for n in range(4)]
            + [record("outcome", "originals", value="kept")],
            "kept",
        ),
        "corrections": (
            [record("outcome", case_id="corrections", event_id="o", value="x")]
            + [record("outcome", case_id="corrections", ms=n, corrects="o", value=noise(10**6)) for n in range(3)]
            + [record("outcome", case_id="corrections", ms=9, corrects="o", value="kept")],
            "kept",
        ),
        "long ids": ([record("decision", one, case_id="long ids") for one in long_ids], "too_large"),
        "beside large entries": (
            [
                ("outcomes", bytes(_random.choices(range(14, 32), k=1 << 20))),
                ("outcomes", b"[" + _random.randbytes((1 << 20) - 1)),
                record("policy", policy_id="p", policy_version=1, definition={"wide": wide}),
                record("outcome", "beside large entries", value="kept"),
            ],
            "kept",
        ),
    }
    return {name: ([record("decision", name), *records], says) for name, (records, says) in found.items()}


def verdict(label):
    return "too_large" if "too_large" in label["gaps"] and label["value"] is None else label["value"]
