"""PostgreSQL with logical decoding, from the system's installation."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.services.process import Server, free_port, program


def _programs() -> Path:
    """Debian keeps the server's programs off the PATH, in a folder for each version."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda file: float(file.parts[-3]))
    return found[-1].parent if found else Path(program("initdb")).resolve().parent


class Postgres(Server):
    """A new cluster, whose user and database are both `postgres`. Leaving its context deletes its data."""

    def __init__(self, folder: Path) -> None:
        self.port, self._bin = free_port(), _programs()
        # PostgreSQL refuses to run as root, and no other user can enter root's test folders.
        user = "nobody" if os.geteuid() == 0 else None
        self._data = tempfile.mkdtemp(prefix="sidecar-postgres-")
        if user:
            shutil.chown(self._data, user)
        options = ["--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        subprocess.run(
            [self._bin / "initdb", *options, self._data], user=user, cwd="/", check=True, stdout=subprocess.DEVNULL
        )
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"wal_level": "logical", "fsync": "off", "timezone": "UTC"}
        command = [str(self._bin / "postgres"), "-D", self._data, *(f"--{k}={v}" for k, v in settings.items())]
        super().__init__(folder, command, lambda: self._psql("SELECT 1").returncode == 0, user=user)

    def sql(self, statements: str) -> str:
        done = self._psql(statements)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _psql(self, statements: str) -> subprocess.CompletedProcess[str]:
        address = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        command = [str(self._bin / "psql"), "--no-psqlrc", "-qAt", "--set=ON_ERROR_STOP=1", address]
        return subprocess.run(command, input=statements, capture_output=True, text=True, timeout=60)

    def __exit__(self, *_: object) -> None:
        if self.running:
            os.kill(self.pid, signal.SIGQUIT)  # Unlike a kill, this also ends its children and frees its memory.
        self.stop()
        shutil.rmtree(self._data, ignore_errors=True)
