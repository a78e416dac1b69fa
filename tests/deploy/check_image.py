"""The Dockerfile's install step, run by a shell with the real pip, and the pins that it uses."""

import json
import os
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.files import DEPLOY, ROOT, copy_image_sources, dockerfile, run


@pytest.mark.parametrize(
    ("extras", "asked_for"), [("", ["server"]), ("msk", ["msk", "server"]), ("all", ["all", "server"])]
)
def test_pip_takes_the_requirement(extras, asked_for, tmp_path):
    (step,) = dockerfile("RUN")
    arguments = step.partition("/pip install ")[2].replace("--no-cache-dir", "")
    command = f'"$0" -m pip install --quiet --dry-run --no-deps --ignore-installed --report - {arguments}'
    copy_image_sources(tmp_path)
    report = json.loads(run("sh", "-c", command, sys.executable, cwd=tmp_path, env=os.environ | {"EXTRAS": extras}))
    (package,) = report["install"]
    assert (package["metadata"]["name"], sorted(package["requested_extras"])) == ("provenance-sidecar", asked_for)


def test_every_dependency_has_a_pin_that_fits():
    """Each line must parse as a pin, so the file cannot name an index or a local path."""
    lines = (DEPLOY / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert [pin for pin in pins if [one.operator for one in pin.specifier] != ["=="]] == []

    def is_pinned(wanted):
        versions = [one.version for pin in pins if pin.name == canonicalize_name(wanted.name) for one in pin.specifier]
        return versions and all(version in wanted.specifier for version in versions)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    wanted = [Requirement(line) for group in groups for line in group]
    assert [one for one in wanted if one.name != project["name"] and not is_pinned(one)] == [], "run `make constraints`"
