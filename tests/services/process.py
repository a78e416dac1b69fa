"""A server as a child process: started, awaited, and ended by its process id."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

# Below the range from which outgoing connections take their ports, so that no client
# occupies a server's port while a test has that server down.
_PORTS = range(15000, 32000)
_reservations: list[socket.socket] = []


def free_port() -> int:
    """Return a loopback port that nothing listens on, and that no running test process has been given before.

    The UDP port of the same number stays bound as a reservation, since the server may take seconds to bind its own.
    """
    while True:
        address, reservation = (
            ("127.0.0.1", random.SystemRandom().choice(_PORTS)),
            socket.socket(type=socket.SOCK_DGRAM),
        )
        try:
            with socket.socket() as probe:
                reservation.bind(address)
                probe.bind(address)
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return address[1]


def wait_for(predicate: Callable[[], T | None], seconds: float, what: str) -> T:
    """Return the first truthy result of `predicate`, or raise TimeoutError naming `what`."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.1)
    return result


def program(*names: str) -> str:
    """Find a program under any of its names. A missing one is a failure, never a reason to skip."""
    for name in names:
        if found := shutil.which(name):
            return found
    raise FileNotFoundError(f"{names[0]} is not installed; `make test` installs it or names the package")


class Server:
    """Runs `command` in `folder`, where its output goes to `server.log`. Usable as a context manager.

    `user` is the account to run it as, which only root can choose.
    """

    def __init__(
        self,
        folder: Path | str,
        command: Sequence[str],
        ready: Callable[[], object],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> None:
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self._command = list(command)
        self._ready = ready
        self._env = env
        self._user = user
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process, "the server has not been started"
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, *, detach: bool = False) -> Self:
        """Return once the server is ready. With `detach`, Ctrl-C in this terminal does not reach it."""
        assert not self.running, "the server is already running"
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self.folder,
                env=self._env,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=detach,
            )
        try:
            wait_for(self._up, 120, f"{self._command[0]} to be ready")
        except BaseException as error:
            self.kill()
            error.add_note(f"{self.log} ends:\n{self.log.read_text(errors='replace')[-3000:]}")
            raise
        return self

    def stop(self) -> int | None:
        """Ask for a clean shutdown, kill the server if that takes over 30 s, and return its exit status."""
        if self._process is None:
            return None
        self._process.terminate()
        try:
            return self._process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            return self._process.returncode

    def kill(self) -> None:
        """End the server as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        """Return once every thread has stopped, which is some time after the signal. SIGCONT makes it go on."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOWAIT)

    def _up(self) -> object:
        if not self.running:
            raise RuntimeError(f"{self._command[0]} exited while starting")
        return self._ready()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
