import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.demo import history, lesson, release
from sidecar.errors import SidecarError
from tests.operate.commands import Commands

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
BASE_INSTALL = """
import sys
sys.modules.update(dict.fromkeys("duckdb numpy pyarrow scipy tabulate jinja2 matplotlib networkx sklearn".split()))
from sidecar.cli import main
main()
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo") / "my desk"
    result = CliRunner().invoke(cli, ["demo", "--out", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0
    return folder, result.output


def test_it_fits_a_screen_and_ends_by_naming_the_report(demo):
    folder, output = demo
    lines = output.replace(str(folder), "sidecar-demo").splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[-1] == "The report is in sidecar-demo/report.html"
    assert "gain_not_independent" in (folder / "report.html").read_text()


def test_the_counts_are_those_of_the_ledger(demo):
    folder, output = demo
    shown = {state: int(count.replace(",", "")) for state, count in re.findall(r"^  (\w+) +([\d,]+)  ", output, re.M)}
    measured = Commands(folder / "sidecar.toml").json("measure")["states"]
    assert shown == {state: count for state, count in measured.items() if count}
    assert len(shown) == 7


def test_the_model_trained_on_final_status_looks_better_is_not_and_is_blocked(demo):
    assert re.search(r"final status +\d+% better +\d+% worse +blocks: gain_not_independent\n", demo[1])
    assert re.search(r"independent labels +\d+% \w+ +\d+% better +passes\n", demo[1])


def test_the_command_it_suggests_works(demo):
    (suggested,) = re.findall(r"^  sidecar (explain .*)", demo[1], re.M)
    output = CliRunner().invoke(cli, shlex.split(suggested)).output
    assert "helpdesk says 0" in output and "with the value 1" in output


def test_with_no_extras_and_run_again_it_gives_the_same_ledger_and_names_the_extra(demo, tmp_path):
    folder = tmp_path / "sidecar-demo"
    folder.mkdir()
    for name in ("sidecar.toml", "report.html"):
        (folder / name).write_bytes((demo[0] / name).read_bytes())
    done = subprocess.run([sys.executable, "-c", BASE_INSTALL, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.partition("sidecar.toml")[0] == demo[1].partition("Two new models")[0]
    assert done.stdout.endswith("pip install 'provenance-sidecar[all]'\n")
    assert (folder / "ledger/labels.jsonl").read_bytes() == (demo[0] / "ledger/labels.jsonl").read_bytes()
    assert not (folder / "report.html").exists()
    triage = [sys.executable, "-c", BASE_INSTALL, "quarantine", "list", "--config", folder / "sidecar.toml", "--json"]
    assert json.loads(subprocess.check_output(triage))["groups"][0]["reason"] == "missing_policy_version"


def test_the_lesson_holds_for_another_seed(tmp_path):
    desk = history.simulate(tmp_path, seed=2)
    for by_status, by_independent, truth in lesson.shares(desk).values():
        assert abs(by_independent - truth) < 0.1 < abs(by_status - truth)  # About three standard errors.
    with release.trial(desk) as cohort:
        *_, on_status, on_blind = release.verdicts(cohort)
    assert on_status.endswith("blocks: gain_not_independent") and on_blind.endswith("passes")


@pytest.mark.parametrize("name", ["sidecar.toml", "events.jsonl"])
def test_it_overwrites_nothing_that_is_not_its_own(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SidecarError, match="not the demo's"):
        history.simulate(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_triage_manual_shows_what_the_commands_print(demo):
    examples = re.findall(r"```console\n\$ sidecar (.*?)\n(.*?)```", (DOCS / "how-to/triage.md").read_text(), re.DOTALL)
    assert examples
    for command, shown in examples:
        words = [word.replace("sidecar-demo", str(demo[0])) for word in command.split()]
        assert CliRunner().invoke(cli, words).output == shown
