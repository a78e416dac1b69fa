"""The folder that a replay or a rebuild writes. Its ledger is replaced only once the new one is whole."""

import fcntl
import gc
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.ledger.base import ARCHIVE_MANIFEST
from sidecar.ledger.folder.manifest import MANIFEST
from sidecar.rules.ledger import STREAMS

METRICS = "metrics.prom"
_SCRATCH = ".replay-"


def check_destination(out: Path, inputs: list[Path]) -> None:
    ours = {(out / f"{stream}.jsonl").resolve() for stream in STREAMS}
    for file in inputs:
        if file.resolve() in ours:
            raise SidecarError(f"{file} would be overwritten by the ledger: choose another --out")
    if not (out / MANIFEST).exists() and (taken := [file for file in sorted(ours) if file.exists()]):
        raise SidecarError(f"{taken[0]} exists and is not part of a ledger: move it, or choose another --out")
    if any(out.glob("*.sqlite")) and (out / MANIFEST).exists():
        raise SidecarError(f"{out} holds the state and ledger of an embedded sidecar: choose another --out")
    if (out / ARCHIVE_MANIFEST).exists():
        raise SidecarError(f"{out} holds an archive: choose another --out")


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Take the folder for this process, as an embedded sidecar does. `busy` is the error if another has it."""
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(busy) from None
        yield


@contextmanager
def scratch_in(out: Path) -> Iterator[Path]:
    """A folder to work in. Any that a killed run has left is removed, since it holds copies of records."""
    thresholds = gc.get_threshold()
    try:
        out.mkdir(parents=True, exist_ok=True)
        with locked(out, f"another sidecar is writing in {out}: wait for it, or choose another --out"):
            for abandoned in out.glob(f"{_SCRATCH}*"):
                shutil.rmtree(abandoned)
            with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=out) as name:
                gc.set_threshold(200_000, 20, 20)  # Entities hold no cycles, so frequent collections find nothing.
                yield Path(name)
    except OSError as error:
        raise SidecarError(f"cannot write the ledger in {out}: {error.strerror}") from None
    finally:
        gc.set_threshold(*thresholds)


def publish(scratch: Path, out: Path) -> None:
    """Until the last step the folder has a manifest that no reader accepts, and that a later run may replace."""
    (out / MANIFEST).write_bytes(b"")
    for file in [*(f"{stream}.jsonl" for stream in STREAMS), METRICS, MANIFEST]:
        (scratch / file).replace(out / file)
