"""An engine over made-up orders, whose private values can be swapped for others of the same shape."""

import random
import string
from datetime import UTC, datetime, timedelta

from sidecar.join.engine import Engine
from sidecar.join.routing import encoded
from sidecar.join.values.reader import ValueReader
from sidecar.rules import ticks
from sidecar.settings import parse_settings
from tests.join.cluster import MemoryStore, arrivals

START = datetime(2026, 3, 1, tzinfo=UTC)
SETTINGS = """
[paths.orders]
requires = []
attributes = ["country"]
[paths.orders.targets.returned]
window = "30d"
sources.warehouse = { kind = "exposed" }
"""
RULES = parse_settings(SETTINGS).rulebook()


def orders(numbers, seed=0, change=lambda number, record: record):
    """Records without times. Another seed gives other people, with values of the same lengths."""
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=12))

    regular = f"{word()}@{word()}.com"  # One customer is on every order.
    for number in numbers:
        ids = {"path": "orders", "decision_id": f"order-{number:04}", "case_id": f"{number:04}-{word()}"}
        features = {
            "customer_email": regular,
            "basket_value_in_cents": rng.randrange(1000, 60_000),
            "earlier_returns": rng.randrange(9),
            "is_a_gift": rng.random() < 0.5,
            "billing": {"model": regular, "source": regular, "latitude": rng.uniform(1, 60)},
            word(): True,
        }
        seen = {"score": rng.random(), "features": features, "attributes": {"country": word()}, "reasons": [word()]}
        records = [
            {"type": "recommendation", "model": "returns-forecast", "model_version": "2026.3"} | ids | seen,
            {"type": "decision", "selected": "ship-at-once"} | ids,
            {"type": "action", "action": "ship-at-once", "actor": regular, "reason": word()} | ids,
            {"type": "outcome", "target": "returned", "source": "warehouse", "value": rng.randrange(2)} | ids,
        ]
        yield from (change(number, record) for record in records)


class Shop:
    def __init__(self, store=None, progress=None, rules=RULES):
        self.store = store or MemoryStore()
        self.engine, self.batches = Engine(rules, self.store, progress), []

    def send(self, records, now=START):
        timed = [(now, record | {"event_time": now.isoformat()}) for record in records]
        keys, messages = encoded(arrivals(timed))
        assert self.engine.receive(keys, messages) == len(keys)
        assert self.engine.advance(ticks.reached(now + timedelta(seconds=1)))
        return self.commit()

    def commit(self):
        self.batches.append(self.engine.drain())
        self.store.save(self.batches[-1].changes)
        return self

    def restarted(self):
        return Shop(self.store, self.batches[-1].progress)

    def stored(self, start):
        return {key: value for key, value in self.store.values.items() if key.startswith(start)}

    def entities(self):
        unpack = ValueReader(self.store.get).unpack
        return {key: unpack(key, value) for key, value in (self.stored(b"d") | self.stored(b"c")).items()}

    def dictionaries(self):
        return b"".join(self.stored(b"z#").values())
