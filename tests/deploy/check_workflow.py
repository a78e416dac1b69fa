"""The GitHub workflow, checked by actionlint."""

from tests.deploy.files import ROOT, load, run
from tests.services.tools import tool

WORKFLOW = ROOT / ".github/workflows/ci.yml"


def test_the_workflow_is_valid_and_runs_every_check():
    assert run(tool("actionlint", ("actionlint=1.7.12",)), WORKFLOW, cwd=ROOT) == ""
    assert load(WORKFLOW)["jobs"]["checks"]["steps"][-1] == {"run": ".ci/run"}
