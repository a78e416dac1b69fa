import subprocess
import sys

import pytest

from tests.intake.reading import ROOT


@pytest.mark.slow
def test_input_past_a_limit_is_too_large_within_a_memory_cap(tmp_path):
    """In a process of its own, since the cap cannot be lifted and an overflow of the stack would end it."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.intake.bombs", tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    results = dict(line.split("\t", 1) for line in done.stdout.splitlines())
    assert len(results) == 24
    assert results == dict.fromkeys(results, "too_large")
