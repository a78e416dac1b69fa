"""Change events for the manual's table, and what the sidecar makes of them."""

import json
from pathlib import Path

from sidecar.rules.records import Outage
from sidecar.settings import parse_settings
from tests.intake.debezium.shop import TEXT
from tests.intake.reading import read, records, refusal

ROW = {"id": 1, "txn": 9041, "status": "lost", "amount": "12.50", "opened_at": "2026-03-04T10:30:00Z"}
SOURCE = {"connector": "postgresql", "table": "disputes", "ts_ms": 1772793000000, "lsn": 800}
KEY = b'{"id":1}'
CAPTURED = [json.loads(line) for line in Path(__file__).with_name("captured.jsonl").read_text().splitlines()]


def settings(for_input="", **fields):
    """The manual's settings, with more keys on the input, and these fields of its record set or replaced."""
    head, record = TEXT.split("[[inputs.disputes.records]]")
    kept = [line for line in record.splitlines() if line.partition(" = ")[0] not in fields]
    lines = [*kept, *(f"{name} = {value}" for name, value in fields.items() if value is not None)]
    return parse_settings(f"{head}{for_input}\n[[inputs.disputes.records]]" + "\n".join(lines))


SETTINGS = settings()
FIXED_IDS = "ids_never_change = true"


def change(op, before=None, after=None, **source):
    return {"before": before, "after": after, "source": SOURCE | source, "op": op, "ts_ms": 1772793000500}


def items(value, using=SETTINGS, key=KEY, headers=None):
    key = key if key is None or isinstance(key, bytes) else json.dumps(key).encode()
    return read(using, value, ["disputes"], key, headers)


def refusal_with_outage(found):
    """The refusal of a change that removes outcomes without saying which."""
    *refused, lost = found
    assert isinstance(lost.record, Outage) and (lost.path, lost.record.source) == ("payments", "disputes")
    return refusal(refused)


def outcomes(value, using=SETTINGS, key=KEY, headers=None):
    """The decision and value of each outcome. A withdrawal's value is None."""
    return [(one["decision_id"], one["value"]) for one in records(items(value, using, key, headers))]
