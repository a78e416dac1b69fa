"""Runs a command in this process."""

import json
from collections import Counter

from click.testing import CliRunner

from sidecar.cli import cli


class Commands:
    """The commands, with one settings file. A `SidecarError` is raised as it is."""

    def __init__(self, config, *options, environment=None):
        self.config, self._options, self._environment = config, options, environment

    def invoke(self, *words):
        arguments = [*map(str, (*words, *self._options)), "--config", str(self.config)]
        return CliRunner().invoke(cli, arguments, env=self._environment, catch_exceptions=False)

    def text(self, *words):
        result = self.invoke(*words)
        assert result.exit_code == 0, result.output
        return result.output

    def json(self, *words):
        return json.loads(self.text(*words, "--json"))

    def open_reasons(self):
        counts = Counter()
        for group in self.json("quarantine", "list")["groups"]:
            counts[group["reason"]] += group["count"]
        return dict(counts)
