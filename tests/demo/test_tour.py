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


def test_the_figures_and_verdicts_are_those_of_the_commands(demo):
    folder, output = demo
    first = ("--config", str(folder / "sidecar.toml"), "--to", "2025-01-22")
    measured = Commands(folder / "sidecar.toml").json("measure", *first[2:])
    rate = measured["corrected_outcome_rate"]
    assert f"{rate['value']:.0%} ({rate['low']:.0%} to {rate['high']:.0%})" in output
    assert measured["states"]["independent"] == len((folder / "sample.csv").read_text().splitlines()) - 1 == 300
    assert CliRunner().invoke(cli, ["gate", *first]).output.endswith("BLOCK (routine_labels_biased)\n")


def tells_the_story(text):
    assert re.search(r"with routine labels +blocks: routine_labels_biased\n +the sample alone +passes\n", text)
    assert re.search(r"on routine labels +\d+% better +\d+% \w+ +blocks: gain_not_independent\n", text)
    assert re.search(r"on the sample +\d+% \w+ +\d+% better +passes\n", text)


def test_routine_labels_and_their_model_are_blocked_and_the_sample_and_its_model_pass(demo):
    tells_the_story(demo[1])


def test_the_command_it_suggests_works(demo):
    (suggested,) = re.findall(r"^  sidecar (explain .*)", demo[1], re.M)
    output = CliRunner().invoke(cli, shlex.split(suggested)).output
    assert "helpdesk says 0" in output and "with the value 1" in output


def test_with_no_extras_it_replaces_an_earlier_run_and_names_the_extra(demo, tmp_path):
    folder = tmp_path / "sidecar-demo"
    folder.mkdir()
    for name in ("sidecar.toml", "report.html", "sample.csv"):
        (folder / name).write_bytes((demo[0] / name).read_bytes())
    done = subprocess.run([sys.executable, "-c", BASE_INSTALL, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("pip install 'provenance-sidecar[all]'\n")
    assert not (folder / "sample.csv").exists()
    assert not (folder / "report.html").exists()
    triage = [sys.executable, "-c", BASE_INSTALL, "quarantine", "list", "--config", folder / "sidecar.toml", "--json"]
    assert json.loads(subprocess.check_output(triage))["groups"][0]["reason"] == "missing_policy_version"


def test_the_lesson_holds_for_another_seed(tmp_path):
    desk = history.simulate(tmp_path, seed=2)
    with release.cohort_of(desk, history.FIRST_PERIOD) as cohort:
        shares, lines = lesson.shares(desk, cohort), release.of_labels(cohort)
    for routine, corrected, truth in shares.values():
        assert abs(corrected.value - truth) < 0.75 * (corrected.high - corrected.low)  # Three standard errors.
        assert abs(corrected.value - truth) < abs(routine - truth)
    with release.cohort_of(desk, desk.trial) as cohort:
        tells_the_story("\n".join([*lines, *release.of_candidates(cohort), ""]))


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
