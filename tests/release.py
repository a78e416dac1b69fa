"""The first release, taken from git. It runs on today's interpreter and libraries."""

import subprocess
from pathlib import Path

from tests.services.cache import cached

RELEASE = "e0cfe31"


def in_the_release(code):
    """Python code that runs `code` with the release's `sidecar` package."""

    def unpack(folder):
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=Path(__file__).parents[1], check=True, capture_output=True
        )
        folder.mkdir()
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)

    folder = cached(f"release-{RELEASE}", unpack)
    return f"import sys; sys.path.insert(0, {str(folder)!r})\n{code}"


def release_program():
    """The arguments that make Python run the release's `sidecar` command."""
    return "-c", in_the_release("from sidecar.cli import main; main()")
