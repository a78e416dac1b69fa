"""An embedded sidecar as a real process, with the commands run against it."""

import shlex
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from sidecar.rules.ledger import to_json
from tests.operate.commands import Commands
from tests.rules.desk import settings_text
from tests.runtime.http.sidecars import Sidecar
from tests.runtime.replay.files import decision
from tests.services import wait_for

START = (datetime.now(UTC) - timedelta(days=10)).replace(microsecond=123456)
SILENT = 'kind = "exposed", silence = 0, silence_means = "every reopening is reported"'


def settings(target="", **more):
    return settings_text("requires = []", f'grace = "0s"\n{target}', window="1d", reopened=SILENT, **more)


def day(number):
    return START + timedelta(days=number)


def report(kind, until, since=None, **fields):
    """A heartbeat or an outage of the silent source, in days."""
    span = {"event_time": day(until), "since": None if since is None else day(since)}
    return {"type": kind, "path": "support", "source": "reopened"} | span | fields


def command_in(text, start):
    """The words of the command that `explain` prints, as an operator would copy them."""
    [line] = [line.strip() for line in text.splitlines() if line.strip().startswith(start)]
    return shlex.split(line)[1:]


class Running(Commands, ExitStack):
    def __init__(self, folder):
        ExitStack.__init__(self)
        self._folder = folder

    def start(self, text):
        self.close()
        self.process = self.enter_context(Sidecar(self._folder, text))
        address = {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{self.process.port}"}
        Commands.__init__(self, self.process.config, environment=address)
        return self

    def send(self, *records):
        lines = (record if isinstance(record, bytes) else to_json(record) for record in records)
        assert self.process.post(b"\n".join(lines)).status == 200
        sent = datetime.now(UTC)
        wait_for(lambda: datetime.fromisoformat(self.json("status")["clock"]) > sent, 60, "the clock")

    def decide(self, **days):
        self.send(*(decision(name, day(number)) for name, number in days.items()))

    def labels(self):
        """Each label's gaps if it has any, else its value."""
        return {name: label["gaps"] or label["value"] for name, label in self.process.labels().items()}

    def values(self, name):
        """Every value that a label has had."""
        own = (label for label in self.process.records("labels") if label["decision_id"] == name)
        return {label["value"] for label in own} - {None}

    def journal(self, kind):
        return [entry for entry in self.process.records("journal") if entry["type"] == kind]
