"""The Dockerfile's install step, run by a shell with the real pip, for each documented value of EXTRAS."""

import json
import os
import sys

import pytest

from tests.deploy.files import ROOT, dockerfile, run


@pytest.mark.parametrize(("extras", "asked_for"), [("", []), ("all", ["all"])])
def test_pip_takes_the_requirement(extras, asked_for):
    (step,) = dockerfile("RUN")
    arguments = step.partition("/pip install ")[2].replace("--no-cache-dir", "")
    command = f'"$0" -m pip install --quiet --dry-run --no-deps --ignore-installed --report - {arguments}'
    report = json.loads(run("sh", "-c", command, sys.executable, cwd=ROOT, env=os.environ | {"EXTRAS": extras}))
    (package,) = report["install"]
    assert (package["metadata"]["name"], package.get("requested_extras", [])) == ("provenance-sidecar", asked_for)
