"""A card-fraud ledger for tests of loads: a chargeback is the only report, and silence means no fraud."""

from datetime import UTC, datetime, timedelta

from sidecar.operate import vouch
from sidecar.operate.deployment import Deployment
from sidecar.operate.load.completeness import Completeness
from sidecar.operate.load.reading import Reading
from sidecar.operate.load.run import records_to_send, sort
from sidecar.runtime.loads.blocks import Packer
from sidecar.runtime.loads.folder import StagingFolder
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.replay.files import write

SETTINGS = """
[paths.cards]
requires = []
keep = "20d"
[paths.cards.targets.fraud]
window = "30d"
type = "binary"
sources.chargebacks = { kind = "exposed", silence = 0, silence_means = "all fraud is disputed", max_pause = "2d" }
"""
NOW = datetime.now(UTC).replace(microsecond=0)


def day(number, start=START):
    return start + timedelta(days=number)


def payment(name, time, **fields):
    return {
        "type": "decision",
        "path": "cards",
        "decision_id": name,
        "selected": "approve",
        "event_time": time,
    } | fields


def chargeback(name, time, **fields):
    usual = {"target": "fraud", "source": "chargebacks", "value": 1, "event_time": time}
    return {"type": "outcome", "path": "cards", "decision_id": name} | usual | fields


def heartbeat(time, **fields):
    return {"type": "heartbeat", "path": "cards", "source": "chargebacks", "event_time": time} | fields


class Cards(Desk):
    """Files go through the command's own reading, and are committed without waiting for the time of day."""

    def __init__(self, home, text=SETTINGS):
        super().__init__(home, text)
        self.home, self._files = home, 0

    def file(self, *records):
        self._files += 1
        return write(self.home / f"{self._files}.jsonl", *records)

    def commit(self, *files, complete=None, replaces=False):
        claims = [vouch.Claim(None, "chargebacks", *complete, "test")] if complete else []
        checks = [Completeness(self.settings, claim) for claim in claims]
        reading, deployment = Reading(self.settings, checks), Deployment.running(self.settings)
        scratch = self.home / f"scratch-{(packer := Packer(replaces=replaces)).id}"
        scratch.mkdir()
        sorter = sort(deployment, reading, reading.items([(file, None) for file in files]), scratch)
        records = records_to_send(deployment, reading, sorter, checks, scratch, self.now)
        return StagingFolder(self.folder).stage_and_commit(packer, records)

    def load(self, *records, **options):
        """The records, or else files, as one load. Return its counts."""
        self.commit(*([self.file(*records)] if isinstance(records[0], dict | bytes) else records), **options)
        return self.finish()

    def finish(self):
        self.wait(seconds=1)
        while self.processor.is_loading:
            self.wait(seconds=1)
        return self.storage.checkpoint.progress.load_counts[-1]

    def report_daily(self, days):
        for _ in range(days):
            self.send(heartbeat(None))
            self.wait(days=1)

    def says(self):
        """Each label's gaps if it has any, else its value."""
        return {name: label["gaps"] or label["value"] for name, label in self.labels().items()}

    def values(self, name):
        return {one["value"] for one in self.records("labels") if one["decision_id"] == name} - {None}

    def open_reasons(self):
        last = {entry["quarantine_id"]: entry for entry in self.records("quarantine")}
        return sorted(entry["reason"] for entry in last.values() if entry["status"] == "open")
