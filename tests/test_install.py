"""The package as users get it: outside the checkout, with dependencies resolved anew."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sidecar.cli import cli
from tests.deploy.files import ROOT, copy_image_sources, run
from tests.deploy.worker import decisions_counted, post_decision
from tests.live import Deployment
from tests.runtime.http.sidecars import Sidecar
from tests.services import Server, free_port
from tests.services.web import answers

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")
SETTINGS = (ROOT / "deploy/compose/sidecar.toml").read_text()
CONFIG = ("--config", "sidecar-demo/sidecar.toml")
LEDGER = (*CONFIG, "--ledger", "sidecar-demo/ledger")
BEYOND_THE_SERVER = {
    "archive": ("analysis", [*CONFIG, "--out", "archive"]),
    "export": ("analysis", [*LEDGER, "--out", "export"]),
    "gate": ("analysis", LEDGER),
    "measure": ("analysis", LEDGER),
    "sample": ("analysis", [*LEDGER, "--plan", "--margin", "0.1"]),
    "audit": ("report", LEDGER),
    "report": ("report", [*LEDGER, "--out", "report.html"]),
}
"""The commands that need more than the `server` extra, with that extra and arguments that they accept."""
CLIENT = """
import json, sys
from sidecar.client import Client

with Client("support", strict=True, timeout=60, **json.loads(sys.argv[1])) as client:
    client.decision("d1", selected="specialist")
    client.outcome("d1", target="specialist_needed", source="helpdesk", value=True)
print(client.stats.sent)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Just the files that the Dockerfile copies, which shows that they are enough."""
    folder = tmp_path_factory.mktemp("source")
    copy_image_sources(folder)
    shutil.copy(ROOT / ".gitignore", folder)
    return folder


def install(folder, requirement):
    """Return the `sidecar` command of a new environment. As in the Makefile, pip steps in where uv cannot."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env/bin/python"
    if (
        not UV.exists()
        or subprocess.run([UV, "pip", "install", "--python", python, requirement], cwd=folder).returncode
    ):
        run(sys.executable, "-m", "pip", "--python", python, "install", requirement, cwd=folder)
    return python.with_name("sidecar")


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def repository(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Release"]):
        run(*git, *step)
    return f"git+{source.as_uri()}"


@pytest.fixture
def decisions_seen_by(tmp_path, kafka, redis_server, prefix):
    """Post one decision to an installed `sidecar run`, and return how many it counted."""

    def count(sidecar):
        url = f"http://127.0.0.1:{free_port()}"
        environment = {
            "SIDECAR_KAFKA__BOOTSTRAP": kafka.bootstrap,
            "SIDECAR_KAFKA__PREFIX": prefix,
            "SIDECAR_KAFKA__PARTITIONS": "1",
            "SIDECAR_REDIS__URL": redis_server.url,
            "SIDECAR_HTTP__LISTEN": url.removeprefix("http://"),
        }
        command = [sidecar, "run", "--config", shutil.copy(ROOT / "k8s/base/sidecar.toml", tmp_path)]
        with Server(tmp_path / "worker", command, lambda: answers(f"{url}/readyz"), environment):
            post_decision(url)
            return decisions_counted(url)

    return count


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    """The `sidecar` command of an environment that has the wheel and no extra."""
    return install(tmp_path_factory.mktemp("bare"), wheel)


def extra_asked_for(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env or {}, capture_output=True, text=True)
    asked = re.fullmatch(r"sidecar: .*: pip install 'provenance-sidecar\[(\w+)\]'\n", done.stderr)
    assert asked and (done.returncode, done.stdout) == (2, ""), (command, done.stderr)
    return asked[1]


def records_sent_by_the_client(sidecar, **route):
    return int(run(sidecar.with_name("python"), "-I", "-c", CLIENT, json.dumps(route)))


def labels_written_by_the_demo(sidecar, folder):
    run(sidecar, "demo", cwd=folder, env={})
    (labels,) = folder.glob("sidecar-demo/**/labels.jsonl")
    return len(labels.read_text().splitlines())


def test_the_wheel_holds_every_file_of_the_package_and_the_schemas(wheel):
    def names(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {str(path.relative_to(ROOT)) for path in files}

    expected = names(ROOT / "sidecar") | {f"sidecar/{name}" for name in names(ROOT / "schemas")}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_with_no_extra_only_the_libraries_of_the_client_are_installed(bare):
    installed = {path.name.partition("-")[0] for path in bare.parents[1].glob("lib/*/site-packages/*.dist-info")}
    assert installed - {"typing_extensions"} == {"provenance_sidecar", "confluent_kafka", "msgspec"}


def test_with_no_extra_every_command_names_the_one_that_it_needs(bare, tmp_path):
    needed = dict.fromkeys([*cli.list_commands(None), "--help", "--version"], "server")
    needed |= {name: extra for name, (extra, _) in BEYOND_THE_SERVER.items()}
    assert {name: extra_asked_for(bare, name, cwd=tmp_path) for name in needed} == needed
    assert extra_asked_for(bare.with_name("python"), "-m", "sidecar", cwd=tmp_path) == "server"


@pytest.mark.server
def test_with_no_extra_the_client_sends_by_http(bare, tmp_path):
    with Sidecar(tmp_path, SETTINGS, SIDECAR_EMBEDDED__FOLDER=str(tmp_path / "data")) as sidecar:
        assert records_sent_by_the_client(bare, url=sidecar.url) == 2
        assert decisions_counted(sidecar.url) == 1


def test_with_no_extra_the_client_sends_to_kafka(bare, tmp_path, kafka, redis_server, prefix):
    with Deployment(tmp_path, SETTINGS, kafka.bootstrap, redis_server.url, prefix, partitions=1) as live:
        live.create_inputs(decisions=1, outcomes=1)
        assert records_sent_by_the_client(bare, kafka=kafka.bootstrap, prefix=prefix) == 2
        assert decisions_counted(f"http://127.0.0.1:{live.start_worker().port}") == 1


def test_each_extra_brings_what_the_commands_ask_it_for(wheel, tmp_path, kafka, decisions_seen_by):
    sidecar = install(tmp_path, f"{wheel}[server]")
    assert decisions_seen_by(sidecar) == 1
    assert "quarantine" in run(sidecar, "--help", cwd=tmp_path, env={})
    assert labels_written_by_the_demo(sidecar, tmp_path) > 1000
    for name, (extra, arguments) in BEYOND_THE_SERVER.items():
        assert extra_asked_for(sidecar, name, *arguments, cwd=tmp_path) == extra
    msk = {
        "SIDECAR_KAFKA__BOOTSTRAP": kafka.bootstrap,
        "SIDECAR_KAFKA__SECURITY_PROTOCOL": "SASL_SSL",
        "SIDECAR_KAFKA__SASL_MECHANISM": "OAUTHBEARER",
        "SIDECAR_KAFKA__AWS_REGION": "eu-west-1",
        "SIDECAR_HTTP__LISTEN": f"127.0.0.1:{free_port()}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    assert extra_asked_for(sidecar, "capture", *CONFIG, cwd=tmp_path, env=msk) == "msk"

    install(tmp_path, f"{wheel}[analysis]")
    assert json.loads(run(sidecar, "measure", *LEDGER, "--json", cwd=tmp_path, env={}))["states"]
    assert extra_asked_for(sidecar, "report", *BEYOND_THE_SERVER["report"][1], cwd=tmp_path) == "report"

    install(tmp_path, f"{wheel}[report]")
    assert labels_written_by_the_demo(sidecar, tmp_path) > 1000
    assert (tmp_path / "sidecar-demo/report.html").exists()


def test_a_git_url_gives_a_working_demo_and_worker(repository, tmp_path, decisions_seen_by):
    sidecar = install(tmp_path, f"provenance-sidecar[all] @ {repository}")
    assert labels_written_by_the_demo(sidecar, tmp_path) > 1000
    assert decisions_seen_by(sidecar) == 1
