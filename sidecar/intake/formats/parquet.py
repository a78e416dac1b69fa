"""Reads the rows of a Parquet file, as JSON, from a decoder that runs in a process of its own.

A few bytes of Parquet can stand for gigabytes in one row, and nothing in the file need say so beforehand. pyarrow has
no limit on its memory, but a process has.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, cast

import msgspec

from sidecar.parsing.faults import TooLarge, Undecodable
from sidecar.rules import limits

MAGIC = b"PAR1"
MEMORY_BYTES = 1 << 30
LONGEST = limits.DECOMPRESSED_BYTES + 2
"""A row of this length has been cut short, because it is over the limit."""


class Request(NamedTuple):
    file: bytes
    columns: list[str] | None = None
    """The columns whose rows are wanted. With None, the reply is only the `Layout`."""
    exact: list[str] = []  # noqa: RUF012
    """The columns that hold ids, and so must not have been rounded."""


class Layout(msgspec.Struct, tag=True, array_like=True):
    """The last line of a reply that went well."""

    columns: list[str]
    rows: int


class Failure(msgspec.Struct, tag=True, array_like=True):
    message: str
    too_large: bool = False


class ParquetFile:
    """Damage raises a `Fault` and ends the file. Use it in a `with` block, which passes its process on to the next."""

    def __init__(self, file: Path) -> None:
        self._file = os.fsencode(file.absolute())
        self._process = _idle.pop() if _idle else _start()
        self._is_replying = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._is_replying or kind is TooLarge:
            _stop(self._process)
        else:
            _idle.append(self._process)

    def layout(self) -> Layout:
        return self._last_line(self._ask(Request(self._file))())

    def rows(self, columns: list[str], exact: list[str]) -> Iterator[bytes]:
        next_line = self._ask(Request(self._file, columns, exact))
        while (line := next_line()).startswith(b"{") and line.endswith(b"\n"):
            yield line[:-1]
        self._last_line(line)

    def _ask(self, request: Request) -> Callable[[], bytes]:
        self._is_replying = True
        with suppress(BrokenPipeError):  # There is then no reply, which `_last_line` reports.
            requests = cast(IO[bytes], self._process.stdin)
            requests.write(msgspec.json.encode(request) + b"\n")
            requests.flush()
        return cast(IO[bytes], self._process.stdout).readline

    def _last_line(self, line: bytes) -> Layout:
        if not line.endswith(b"\n"):
            raise Undecodable(
                f"the Parquet decoder stopped with status {self._process.wait()}: the file may be damaged, "
                f"or need over {MEMORY_BYTES} bytes of memory"
            )
        self._is_replying = False
        reply: Any = msgspec.json.decode(line, type=Layout | Failure)
        if isinstance(reply, Failure):
            raise (TooLarge if reply.too_large else Undecodable)(reply.message)
        return cast(Layout, reply)


_idle: list[subprocess.Popen[bytes]] = []
"""Starting a decoder takes far longer than reading a small file, and a folder may have thousands."""


def _start() -> subprocess.Popen[bytes]:
    own = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "sidecar.intake.formats.parquet_decoder"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | own | {"OPENBLAS_NUM_THREADS": "1"},
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


@atexit.register
def stop_idle_decoders() -> None:
    while _idle:
        _stop(_idle.pop())
