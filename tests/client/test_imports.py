import subprocess
import sys

import pytest

NEWLY_LOADED = """
import sys
import msgspec
before = set(sys.modules)
from sidecar.client import Client
Client("support", url="http://127.0.0.1:9464")  # It connects only when it has a record to send.
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"__mp_main__"})
"""


@pytest.mark.slow
def test_the_client_needs_no_package_but_msgspec():
    loaded = subprocess.run([sys.executable, "-c", NEWLY_LOADED], capture_output=True, text=True, check=True)
    assert loaded.stdout.split() == ["sidecar"]
