"""The process that decodes Parquet. It answers each `Request` with a line for each row, and then one that ends it."""

import json
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec

from sidecar.intake.formats.parquet import LONGEST, MEMORY_BYTES, Failure, Layout, Request
from sidecar.parsing.bounded import TOO_DEEP
from sidecar.parsing.faults import Fault, TooLarge

_NO_PYARROW = "Parquet needs the analysis extra (pyarrow is missing): pip install 'provenance-sidecar[analysis]'"
_TOO_LARGE = f"decoding it takes over {MEMORY_BYTES} bytes of memory: write it with smaller rows and pages"
_DAMAGED = "the Parquet file is damaged, cut short or encrypted"
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
"""Unlike msgspec, this keeps a NaN apart from a null."""


def _reply(request: Request, out: IO[bytes]) -> Layout | Failure:
    try:
        from sidecar.intake.formats.parquet_values import ArrowFile
    except ModuleNotFoundError:
        return Failure(_NO_PYARROW)
    try:
        with open(os.fsdecode(request.file), "rb") as stream:
            file = ArrowFile(stream)
            if request.columns is not None:
                out.writelines(_lines(file.rows(request.columns, request.exact)))
            return Layout(file.columns, file.row_count)
    except MemoryError:
        return Failure(_TOO_LARGE, too_large=True)
    except RecursionError:
        return Failure(TOO_DEEP, too_large=True)
    except Fault as fault:
        return Failure(str(fault), isinstance(fault, TooLarge))
    except Exception:  # Damage makes pyarrow raise nearly anything, and its message may quote the file.
        return Failure(_DAMAGED)


def _lines(rows: Iterator[dict[str, object]]) -> Iterator[bytes]:
    for row in rows:
        if len(line := _encode(row).encode()) >= LONGEST:  # The short fields go first, so that its ids survive the cut.
            line = _encode(dict(sorted(row.items(), key=lambda field: len(_encode(field[1]))))).encode()[:LONGEST]
        yield line + b"\n"


def main() -> None:
    for number in (signal.SIGINT, signal.SIGPIPE):  # End without a traceback when the command does.
        signal.signal(number, signal.SIG_DFL)
    with suppress(ValueError, OSError):  # The limit is lower already, or the system does not have one.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    sys.modules["pandas"] = None  # type: ignore[assignment]  # pyarrow would load it if it could, which is slow.
    with open(sys.stdout.fileno(), "wb", buffering=1 << 16, closefd=False) as out:
        for line in sys.stdin.buffer:
            out.write(msgspec.json.encode(_reply(msgspec.json.decode(line, type=Request), out)) + b"\n")
            out.flush()


if __name__ == "__main__":
    main()
