"""The deployment files, as data."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULE_FILES = sorted((DEPLOY / "prometheus/rules").glob("*.yml"))


def load(path):
    return yaml.safe_load(path.read_text())


def rule_groups():
    return [group for path in RULE_FILES for group in load(path)["groups"]]


def rules():
    return [rule for group in rule_groups() for rule in group["rules"]]


def dashboard_queries():
    """Each query of the dashboard as (panel title, PromQL), with every variable set to All."""
    dashboard = json.loads((DEPLOY / "grafana/dashboards/provenance.json").read_text())
    values = {f"${v['name']}": v["allValue"] for v in dashboard["templating"]["list"] if "allValue" in v}
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            query = target["expr"].replace("$__rate_interval", "1m")
            for variable, value in values.items():
                query = query.replace(variable, value)
            yield panel["title"], query


def run(*command, **options):
    """Return what a command prints, or fail with it."""
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def dockerfile(instruction):
    """The arguments of each use of an instruction in the Dockerfile."""
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    return [line.split(maxsplit=1)[1] for line in lines if line.startswith(f"{instruction} ")]


def copy_image_sources(folder):
    """Fill a folder as the Dockerfile's COPY instructions fill the one in which it builds."""
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    for *names, target in [copy.split() for copy in dockerfile("COPY") if not copy.startswith("--from")]:
        for name in names:
            assert f"!{name}" in allowed, f"Dockerfile.dockerignore hides {name} from the build"
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / target)


def entrypoint():
    return json.loads(dockerfile("ENTRYPOINT")[-1])
