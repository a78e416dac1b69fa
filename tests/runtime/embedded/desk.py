"""An embedded sidecar's processor with no server, whose time of day is moved by hand."""

import json
from datetime import UTC, datetime, timedelta

from sidecar.intake.reader import Reader
from sidecar.rules.records import Origin
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.settings import parse_settings
from tests.runtime.http.sidecars import committed

START = datetime(2026, 3, 1, tzinfo=UTC)


class Desk:
    def __init__(self, home, text, now=START):
        self.settings = parse_settings(text, file=home / "sidecar.toml")
        self.folder, self.now, self._sent = self.settings.embedded.folder, now, 0

    def __enter__(self):
        self.storage = Storage(self.folder).__enter__()
        try:
            self.processor = Processor(self.settings, self.storage)
        except BaseException:
            self.storage.close()
            raise
        return self

    def __exit__(self, *_):
        self.storage.close()

    def send(self, *records, at=None):
        """They happen now, or `at` an earlier time. Bytes are sent as they are."""
        read, items = Reader(self.settings).read, []
        for record in records:
            self._sent += 1
            time = {"event_time": (at or self.now).isoformat()}
            body = record if isinstance(record, bytes) else json.dumps(record | time).encode()
            items += read(body, Origin("test", 0, self._sent), self.now)
        self.processor.step([items], self.now)

    def wait(self, **length):
        self.now += timedelta(**length)
        self.processor.step([], self.now)

    def records(self, stream):
        return committed(self.folder, stream)

    def labels(self):
        return {label["decision_id"]: label for label in self.records("labels")}

    def training(self):
        last = {line["decision_id"]: line for line in self.records("training")}
        return {name: line["value"] for name, line in last.items() if not line.get("retracted")}
