"""Which targets a command acts on, and what it says when there are several."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import click

from sidecar import terminal
from sidecar.errors import SidecarError
from sidecar.evidence.errors import NotApplicable
from sidecar.settings import Settings

T = TypeVar("T")


class Chosen(NamedTuple):
    path: str
    target: str

    def __str__(self) -> str:
        return f"path {self.path}, target {self.target}"

    def in_file_names(self) -> list[str]:
        """The two names, with all but letters, digits, `-` and `_` percent-encoded, since a name may be `../x`."""
        return [re.sub(r"[^\w-]", lambda odd: "%" + odd[0].encode().hex("%").upper(), name) for name in self]


def choose(settings: Settings, path: str | None, target: str | None) -> list[Chosen]:
    """Every path and target of the settings that fits what was named. There is at least one."""
    if path is not None and path not in settings.paths:
        raise SidecarError(f"there is no path {path}: the settings have {', '.join(settings.paths)}")
    declared = [Chosen(on, name) for on, one in settings.paths.items() if path in (None, on) for name in one.targets]
    if chosen := [one for one in declared if target in (None, one.target)]:
        return chosen
    names = ", ".join(dict.fromkeys(one.target for one in declared))
    raise SidecarError(f"there is no target {target}: the settings have {names}")


def name_one(why: str, chosen: list[Chosen]) -> SidecarError:
    options = "; ".join(f"--path {one.path} --target {one.target}" for one in chosen)
    return SidecarError(f"{why}, so name one: {options}")


class Results(Generic[T]):
    """What became of each target. With several, one that fails does not keep the others from their turn."""

    def __init__(self, chosen: list[Chosen]) -> None:
        self.chosen, self.several = chosen, len(chosen) > 1
        self.done: dict[Chosen, T] = {}
        self.skipped: dict[Chosen, str] = {}
        self.failed: dict[Chosen, str] = {}

    @contextmanager
    def attempt(self, one: Chosen) -> Iterator[None]:
        try:
            yield
        except SidecarError as error:
            if not self.several:
                raise
            (self.skipped if isinstance(error, NotApplicable) else self.failed).setdefault(one, str(error))

    def show(
        self, as_json: bool, text: Callable[[T], str], json: Callable[[T], object] = lambda one: one, **overall: Any
    ) -> None:
        """Print a single result as it is. Several go under their names, and in JSON after `overall`."""
        if not self.done:
            raise _one_error(self.skipped | self.failed)
        if not self.several:
            (only,) = self.done.values()
            click.echo(terminal.as_json(json(only)) if as_json else text(only))
        elif as_json:
            cohorts = [
                one._asdict()
                | {"result": json(self.done[one]) if one in self.done else None}
                | {"skipped": self.skipped.get(one), "error": self.failed.get(one)}
                for one in self.chosen
            ]
            click.echo(terminal.as_json(overall | {"cohorts": cohorts}))
        else:
            click.echo("\n\n".join(f"== {one} ==\n{self._text(one, text)}" for one in self.chosen))

    def raise_if_failed(self) -> None:
        if self.failed:
            raise _one_error(self.failed, named=True)

    def _text(self, one: Chosen, text: Callable[[T], str]) -> str:
        if one in self.done:
            return text(self.done[one])
        return terminal.escaped(
            f"Skipped: {self.skipped[one]}" if one in self.skipped else f"Failed: {self.failed[one]}"
        )


def _one_error(messages: dict[Chosen, str], named: bool = False) -> SidecarError:
    """A mistake in the options fails every target alike, and is said once."""
    if len(distinct := set(messages.values())) == 1 and not named:
        return SidecarError(distinct.pop())
    return SidecarError("; ".join(f"for {one}: {message}" for one, message in messages.items()))
