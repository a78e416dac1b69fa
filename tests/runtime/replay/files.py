"""Small files of records, and the ledger that replaying them gives."""

import json

from sidecar.rules.ledger import to_json
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.rules.desk import START, settings_text

SETTINGS = settings_text(path="requires = []")


def decision(decision_id, time=START, **fields):
    return {"type": "decision", "path": "support", "decision_id": decision_id, "event_time": time} | (
        {"selected": "specialist"} | fields
    )


def outcome(decision_id, time=START, **fields):
    usual = {"target": "needed", "source": "helpdesk", "value": 1}
    return {"type": "outcome", "path": "support", "decision_id": decision_id, "event_time": time} | usual | fields


def write(file, *records):
    file.write_bytes(b"".join((one if isinstance(one, bytes) else to_json(one)) + b"\n" for one in records))
    return file


def run(folder, *files, as_of=None, settings=SETTINGS):
    """Each of `files` is a list of records. The ledger goes to `folder / "ledger"`."""
    paths = [(write(folder / f"{number}.jsonl", *records), None) for number, records in enumerate(files)]
    return replay(parse_settings(settings), paths, folder / "ledger", as_of)


def read(folder, stream):
    return [json.loads(line) for line in (folder / "ledger" / f"{stream}.jsonl").read_bytes().splitlines()]


def labels(folder):
    return {label["decision_id"]: label for label in read(folder, "labels")}
