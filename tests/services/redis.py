"""Redis, from the system's `redis-server`, and Valkey and Kvrocks, from conda-forge."""

import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

import redis

from tests.services.process import Server, free_port, program, wait_for
from tests.services.tools import tool

KVROCKS_CONFIG = Path(__file__).parents[2] / "deploy/kvrocks/kvrocks.conf"
KVROCKS_VERSION = "2.14.0"


class Redis(Server):
    """A server that restarts on the same port. `stop` saves its data, and `kill` loses what was not saved.

    `args` come last on the command line, so they override the defaults.
    """

    def __init__(self, folder: Path | str, args: Sequence[str] = ()) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        super().__init__(folder, [*self._program(), *address, *self._storage(), *args], self._answers)

    def _program(self) -> list[str]:
        return [program("redis-server")]

    def _storage(self) -> list[str]:
        # Redis saves at shutdown only if it has a save point; this one is too far off to fire by itself.
        return ["--save", "31536000 1"]

    def _answers(self) -> bool:
        """Any reply but LOADING will do: a server with a password or TLS refuses a bare PING, yet is up."""
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return not connection.recv(64).startswith(b"-LOADING")
        except ConnectionResetError:
            return True
        except OSError:
            return False


class Valkey(Redis):
    def _program(self) -> list[str]:
        return [tool("valkey-server", ("valkey-server=9.1.0",))]


def kvrocks_program() -> str:
    return tool("kvrocks", (f"kvrocks={KVROCKS_VERSION}",))


class Kvrocks(Redis):
    """It runs the shipped configuration, and keeps its files in `data`. Even `kill` loses nothing."""

    def __init__(self, folder: Path | str, args: Sequence[str] = ()) -> None:
        super().__init__(folder, args)
        self.data = self.folder / "db"
        shutil.copy(KVROCKS_CONFIG, self.folder)  # The server may rewrite it.

    def _program(self) -> list[str]:
        return [kvrocks_program(), "--config", KVROCKS_CONFIG.name]

    def _storage(self) -> list[str]:
        return ["--dir", "."]

    def compact(self) -> None:
        """Do what its daily schedule does, and wait for the end."""
        with redis.Redis.from_url(self.url) as client:
            client.execute_command("COMPACT")
            wait_for(lambda: client.info("rocksdb")["is_compacting"] == "no", 3600, "the compaction")


class Sentinel(Redis):
    """`config` is the text of its file, which it rewrites as it runs."""

    def __init__(self, folder: Path, config: str, args: Sequence[str] = ()) -> None:
        super().__init__(folder, args)
        (self.folder / "sentinel.conf").write_text(config)

    def _program(self) -> list[str]:
        return [*super()._program(), "sentinel.conf", "--sentinel"]
