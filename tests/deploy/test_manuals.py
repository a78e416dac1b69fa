"""What the rules, the dashboard and the runbooks name must exist."""

import re
import shlex

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from tests.deploy.files import DEPLOY, ROOT, dashboard_queries, rules

PAGES = [
    *sorted((DEPLOY / "runbooks").glob("*.md")),
    ROOT / "docs/how-to/operations.md",
    ROOT / "docs/how-to/deployment.md",
]
COMMANDS = sorted(
    {
        c
        for page in PAGES
        for c in re.findall(r"(?:^| )sidecar ((?!sidecar)\w+ (?:\w+ )?--config .*)", page.read_text(), re.M)
    }
)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_and_its_options_exist(command):
    result = CliRunner().invoke(cli, [*shlex.split(command), "--help"])
    assert result.exit_code == 0, result.output


def test_queries_use_only_documented_metrics_and_recorded_series():
    """Prometheus takes a misspelt name for a metric with no data. check_compose.py holds the manual to the code."""
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    known = set(re.findall(r"^\| `(provenance_\w+)`", manual, re.M)) | {rule.get("record") for rule in rules()}
    known |= set(re.findall(r"`(provenance_gate_\w+)", (ROOT / "docs/how-to/gate.md").read_text()))
    known |= set(re.findall(r"`(provenance_archive_\w+)`", manual))
    texts = [manual, (ROOT / "k8s/components/autoscaling/scaled-object.yaml").read_text()]
    texts += [rule["expr"] for rule in rules()] + [promql for _, promql in dashboard_queries()]
    used = {name.removesuffix("_bucket") for name in re.findall(r"[\w:]*provenance_[\w:]+", "\n".join(texts))}
    assert used - known == set()
