"""The files on a command line, each with the input that reads it."""

from collections.abc import Sequence
from pathlib import Path

import click

from sidecar.errors import SidecarError
from sidecar.intake.folders import data_files
from sidecar.ledger.base import ARCHIVE_MANIFEST
from sidecar.ledger.folder.manifest import MANIFEST
from sidecar.rules.ledger import LABELS, STREAMS
from sidecar.settings import Settings
from sidecar.terminal import escaped

# Click would lose the order of an option among the arguments, so `--input` is left to `files_in`.
CONTEXT = {"ignore_unknown_options": True}
files_argument = click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="[FILE]... [--input NAME FILE...]..."
)


def files_in(words: Sequence[str], settings: Settings) -> list[tuple[Path, str | None]]:
    """`--input NAME` applies to the files after it. If it is the only one, it may also come last."""
    groups: list[tuple[str | None, list[str]]] = [(None, [])]
    rest = iter(words)
    for word in rest:
        if word == "--input" or word.startswith("--input="):
            name = word.partition("=")[2] or next(rest, "")
            if name not in settings.inputs:
                known = ", ".join(settings.inputs) or "none"
                raise SidecarError(f"--input: the settings have no input {name!r} (they have: {known})")
            groups.append((name, []))
        elif word.startswith("-"):
            raise click.NoSuchOption(word)
        else:
            groups[-1][1].append(word)
    if len(groups) == 2 and not groups[1][1]:
        groups = [(None, []), (groups[1][0], groups[0][1])]
    if bare := [name for name, paths in groups[1:] if not paths]:
        raise click.UsageError(f"--input {bare[0]} needs a file after it")
    for native in map(Path, groups[0][1]):
        if any((folder / sign).is_file() for folder, sign in _signs_of_a_ledger(native)):
            raise SidecarError(
                f"{native} is a ledger, not input: to make a ledger from its records, use sidecar rebuild"
            )
    return [(file, name) for name, paths in groups for path in paths for file in _within(Path(path))]


def _within(path: Path) -> list[Path]:
    if not (files := data_files(path, _warn_of)):
        raise SidecarError(f"the folder {path} holds no files to read")
    return files


def _signs_of_a_ledger(path: Path) -> list[tuple[Path, str]]:
    """Other files may lie beside a ledger's, so a file is refused only if it has the name of a stream."""
    signs = [(folder, ARCHIVE_MANIFEST) for folder in (path, *path.absolute().parents[:5])]
    if path.name in [f"{stream}.jsonl" for stream in STREAMS]:
        signs.append((path.parent, MANIFEST))
    return [*signs, (path, MANIFEST)] if (path / f"{LABELS}.jsonl").exists() else signs


def _warn_of(skipped: Path) -> None:
    advice = "To read it, name it on the command line."
    click.echo(
        escaped(f"Warning: {skipped} is not read, since it is hidden, temporary or not committed. {advice}"), err=True
    )
