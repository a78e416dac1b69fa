import pytest

from tests.operate.commands import Commands
from tests.operate.running import Running
from tests.runtime.replay.files import SETTINGS, run


@pytest.fixture
def replayed(tmp_path):
    """Replays records, and gives the commands on their ledger."""

    def make(*records, settings=SETTINGS, as_of=None):
        (tmp_path / "sidecar.toml").write_text(settings)
        run(tmp_path, records, as_of=as_of, settings=settings)
        return Commands(tmp_path / "sidecar.toml", "--ledger", tmp_path / "ledger")

    return make


@pytest.fixture
def running(tmp_path):
    """Starts an embedded sidecar with the settings given, and gives the commands on it."""
    with Running(tmp_path) as sidecar:
        yield sidecar.start
