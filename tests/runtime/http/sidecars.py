"""`sidecar run` and `sidecar capture` as processes, and the settings that the manual shows."""

import http.client
import json
import os
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

from sidecar.settings import load_settings
from tests.services import Server, free_port

ROOT = Path(__file__).parents[3]
Answer = namedtuple("Answer", "status body headers")


def decision(name, **fields):
    common = {"type": "decision", "path": "support", "selected": "specialist", "event_time": time.time()}
    return common | {"decision_id": name} | fields


def outcome(value=1, **fields):
    common = {"type": "outcome", "path": "support", "target": "specialist_needed", "source": "helpdesk"}
    return common | {"value": value, "event_time": time.time()} | fields


def call(port, route, body=None, headers=None):
    """GET, or POST a body. What is not bytes or an iterator is sent as JSON."""
    if isinstance(body, (dict, list)):
        body = json.dumps(body).encode()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", route, body, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
        is_json = response.headers.get_content_type() == "application/json"
        return Answer(response.status, json.loads(text) if is_json else text, response.headers)
    finally:
        connection.close()


class Sidecar(Server):
    def __init__(self, folder, settings, command="run", program=("-m", "sidecar"), **environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = os.environ | environment | {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{self.port}"}
        arguments = [sys.executable, *program, command, "--config", "sidecar.toml"]
        super().__init__(folder, arguments, self._answers, self.environment)
        self.config = self.folder / "sidecar.toml"
        self.config.write_text(settings)

    def _answers(self):
        try:
            return call(self.port, "/healthz").status == 200
        except OSError:
            return False

    def post(self, body, route="/v1/records", **headers):
        return call(self.port, route, body, {name.replace("_", "-"): value for name, value in headers.items()})

    def cli(self, *arguments):
        command = [sys.executable, "-m", "sidecar", *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    def records(self, stream):
        """The committed lines of an embedded ledger, erased ones too."""
        return committed(load_settings(self.config).embedded.folder, stream)

    def labels(self):
        return {label["decision_id"]: label for label in self.records("labels")}


def committed(folder, stream):
    size = json.loads((folder / "ledger.json").read_text())["sizes"][stream]
    return [json.loads(line) for line in (folder / f"{stream}.jsonl").read_bytes()[:size].splitlines()]
