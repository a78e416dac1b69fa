"""Redis, from the system's `redis-server`, and Valkey, from conda-forge."""

import socket
from collections.abc import Sequence
from pathlib import Path

from tests.services.process import Server, free_port, program
from tests.services.tools import tool


class Redis(Server):
    """A server that restarts on the same port. `stop` saves its data, and `kill` loses what was not saved.

    `args` come last on the command line, so they override the defaults.
    """

    def __init__(self, folder: Path | str, args: Sequence[str] = ()) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        # Redis saves at shutdown only if it has a save point; this one is too far off to fire by itself.
        defaults = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "31536000 1"]
        super().__init__(folder, [*self._program(), *defaults, *args], self._answers)

    def _program(self) -> list[str]:
        return [program("redis-server")]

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


class Sentinel(Redis):
    """`config` is the text of its file, which it rewrites as it runs."""

    def __init__(self, folder: Path, config: str, args: Sequence[str] = ()) -> None:
        super().__init__(folder, args)
        (self.folder / "sentinel.conf").write_text(config)

    def _program(self) -> list[str]:
        return [*super()._program(), "sentinel.conf", "--sentinel"]
