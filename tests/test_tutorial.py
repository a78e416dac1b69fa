"""The tutorial's commands run as they are printed, in one shell, and give the output that the page shows.

Only the two port numbers are changed. In the page's output, `...` stands for any text.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.manual import ROOT
from tests.services import free_port
from tests.services.__main__ import stop

PORTS = ("9464", "19090")
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE)
"""A block of commands, and the block of output that follows it, if there is one."""


@pytest.fixture
def checkout(tmp_path):
    """A checkout of its own, so that a developer's `make services` is left alone. Its .venv leads to this Python."""
    folder = tmp_path / "checkout"
    programs = folder / ".venv/bin"
    programs.mkdir(parents=True)
    for entry in ROOT.iterdir():
        if entry.name not in (".venv", "build"):
            (folder / entry.name).symlink_to(entry)
    for name, arguments in {"python": "", "sidecar": "-m sidecar", "uv": "-m uv"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (programs / name).chmod(0o755)
    (folder / ".venv/installed-dev").touch()  # Tells make that there is nothing to install.
    yield folder
    stop(folder / "build/services")


def run_in_one_shell(commands, checkout, outputs):
    """Return what each block of commands printed. A command that fails ends the shell, and fails the test."""
    script = "".join(f"exec > {shlex.quote(f'{outputs}/{n}.out')}\n{block}" for n, block in enumerate(commands))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "SIDECAR_"))}
    with (outputs / "trace.log").open("w") as trace:
        shell = subprocess.Popen(
            ["bash", "-eux", "-c", script],
            cwd=checkout,
            env=environment | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            stderr=trace,
            start_new_session=True,
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(420)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # The worker and Prometheus, if the last step was not reached.
    logs = [outputs / "trace.log", *checkout.glob("build/tutorial/*.log")]
    assert shell.wait() == 0, "\n".join(f"{log.name} ends:\n{log.read_text()[-2000:]}" for log in logs)
    return [(outputs / f"{n}.out").read_text() for n in range(len(commands))]


@pytest.mark.server
@pytest.mark.timeout(480)
def test_the_tutorial_leads_to_a_training_label_and_a_firing_alert(checkout, tmp_path):
    page = (ROOT / "docs/getting-started/tutorial.md").read_text()
    for port in PORTS:
        page = page.replace(f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}")
    commands, shown = zip(*STEP.findall(page), strict=True)
    assert len(commands) + sum(map(bool, shown)) == page.count("```") / 2, "a block is neither run nor compared"

    printed = run_in_one_shell(commands, checkout, tmp_path)

    for expected, actual in zip(shown, printed, strict=True):
        pattern = ".*".join(map(re.escape, expected.strip().split("...")))
        assert re.fullmatch(pattern, actual.strip(), re.DOTALL), f"The page shows:\n{expected}\nIt printed:\n{actual}"
    assert "eligible: True" in "".join(printed)
    assert 'alertname="ProvenanceTraceabilityDropped", alertstate="firing"' in "".join(printed)
