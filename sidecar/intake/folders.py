"""Folders as warehouses write them: which of their files hold data, and the columns that their names hold."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

import msgspec

from sidecar.errors import SidecarError
from sidecar.intake.formats.tables import fold

_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(?:common_)?metadata|_(?:started|committed)_\w+|\..*\.crc|.*_\$folder\$"
    r"|\._.*|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini"
)
"""What Spark, Hadoop and file managers leave beside the data."""
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_SIGNS_OF_A_TABLE = {"Delta Lake": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}
_TRANSACTION = re.compile(r"-tid-([0-9]+)-")


class _Commit(msgspec.Struct):
    added: list[str] = []
    removed: list[str] = []


def data_files(path: Path, skipped: Callable[[Path], object]) -> list[Path]:
    """A file itself, or a folder's files at any depth. `skipped` is told of what is not read and may hold data."""
    try:
        if path.is_dir():
            files = list(_walk(path, skipped, set()))
        elif path.exists():
            files = [path]
        else:
            raise SidecarError(f"cannot read {path}: it does not exist")
        of_tables = (file for file in files if file.suffix in (".parquet", ".avro"))
        for folder in sorted({folder for file in of_tables for folder in Path(os.path.abspath(file)).parents}):
            _refuse_table(folder)
    except OSError as error:
        raise SidecarError(f"cannot read {error.filename or path}: {error.strerror}") from None
    return files


def _walk(folder: Path, skipped: Callable[[Path], object], above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back to a folder that is being read.
        return
    _refuse_table(folder)
    entries = sorted(folder.iterdir())
    uncommitted = _uncommitted(entries)
    for entry in entries:
        if _BOOKKEEPING.fullmatch(entry.name):
            continue
        if _is_hidden(entry.name) or entry.name in uncommitted:
            if _has_content(entry):
                skipped(entry)
        elif entry.is_dir():
            yield from _walk(entry, skipped, above | {real})
        elif entry.is_file():
            yield entry
        elif entry.exists():
            skipped(entry)
        else:
            raise SidecarError(f"cannot read {entry}: it is a link to something that does not exist")


def _is_hidden(name: str) -> bool:
    """By Hadoop's convention, under which such files are unfinished, or are not the table's."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def _uncommitted(entries: list[Path]) -> set[str]:
    """The files that Databricks has yet to clean up, of a write that failed or was overwritten."""
    names, kept, removed = {entry.name for entry in entries}, set[str](), set[str]()
    for entry in entries:
        if entry.name.startswith("_committed_"):
            try:
                commit = msgspec.json.decode(entry.read_bytes(), type=_Commit)
            except (ValueError, msgspec.DecodeError, RecursionError):
                names.discard(entry.name)  # It says nothing of its files.
                names.discard(entry.name.replace("_committed_", "_started_"))
                continue
            kept.update(commit.added)
            removed.update(commit.removed)
    writes = {name: found[1] for name in names - kept if (found := _TRANSACTION.search(name))}
    return removed | {name for name, write in writes.items() if names & {f"_started_{write}", f"_committed_{write}"}}


def _has_content(path: Path) -> bool:
    files = path.rglob("*") if path.is_dir() else [path]
    return any(file.is_file() and file.stat().st_size for file in files)


def _refuse_table(folder: Path) -> None:
    for kind, sign in _SIGNS_OF_A_TABLE.items():
        if any(folder.glob(sign)):
            raise SidecarError(
                f"cannot read {folder}: it is a table in {kind} format, whose files still hold rows that were deleted "
                "or replaced: export the table to plain Parquet files in another folder"
            )


def partition_of(file: Path) -> dict[str, str]:
    """The columns that folders such as `region=north` give to the rows of a file. A missing value is empty."""
    columns = {}
    for folder in Path(os.path.abspath(file)).parent.parts:
        name, equals, value = (unquote(part, errors="surrogateescape") for part in folder.partition("="))
        if name and equals:
            columns[fold(name)] = name, "" if value == _NO_VALUE else value
    return dict(columns.values())
