"""Prints a made-up sample of card payments, with the chargebacks that came for them over the next 120 days.

python examples/fraud/simulate.py > payments.jsonl
"""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from uuid import UUID

START = datetime(2025, 1, 6, tzinfo=UTC)
PAYMENTS = 3000


def records(payments: int = PAYMENTS, more_features: int = 0) -> Iterator[dict]:
    rng = random.Random(1)
    policy = {"policy_id": "card-risk", "policy_version": "7"}
    yield {"type": "policy", **policy, "definition": {"threshold": 0.9}, "event_time": START}
    for _ in range(payments):
        time, score = START + timedelta(seconds=rng.uniform(1, 3600)), round(rng.betavariate(0.4, 3) * 1.2 % 1, 4)
        action = "decline" if score > 0.9 else "approve"
        ids = {"path": "cards", "decision_id": str(UUID(int=rng.getrandbits(128), version=4))}
        features = {
            "amount": round(rng.lognormvariate(3.5, 1), 2),
            "currency": rng.choice(["EUR", "GBP", "USD"]),
            "merchant_category": rng.choice([4121, 5411, 5541, 5732, 5812, 5999]),
            "card_present": rng.random() < 0.6,
            "card_age_days": rng.randrange(2000),
            "payments_last_hour": rng.randrange(4),
            "payments_last_day": rng.randrange(12),
            "km_from_last_payment": round(rng.expovariate(0.05), 1),
            "device_seen_before": rng.random() < 0.9,
            "merchant_risk": round(rng.random(), 3),
        }
        for number in range(more_features):
            features[f"velocity_feature_{number}"] = rng.randrange(100) if number % 2 else round(rng.random(), 3)
        model = {"model": "card-risk", "model_version": "2025.1", "score": score, "recommended": action}
        seen = {"features": features, "attributes": {"country": rng.choice(["DE", "FR", "GB", "US"])}}
        yield {"type": "recommendation", **ids, **model, **seen, "event_time": time}
        yield {"type": "decision", **ids, **policy, "selected": action, "event_time": time + timedelta(milliseconds=4)}
        yield {"type": "action", **ids, "action": action, "event_time": time + timedelta(seconds=rng.uniform(0.2, 1))}
        if action == "approve" and rng.random() < score / 20:
            chargeback = {"target": "fraud", "source": "chargebacks", "value": 1}
            yield {"type": "outcome", **ids, **chargeback, "event_time": time + timedelta(days=rng.uniform(5, 120))}
    yield {"type": "heartbeat", "path": "cards", "source": "chargebacks", "event_time": START + timedelta(days=121)}


if __name__ == "__main__":
    for record in records():
        print(json.dumps(record, default=datetime.isoformat))
