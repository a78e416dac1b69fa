"""The option by which an operator says why, for the journal."""

from functools import partial

import click

from sidecar.rules.quarantine import REASONS

_CHARACTERS = 1000


def _checked(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    if not text.strip():
        raise click.BadParameter("it is empty: say why, for whoever reads the journal")
    if text.strip() in REASONS:
        raise click.BadParameter(f"it is your own words on why, not an entry's reason such as {text.strip()}")
    if len(text) > _CHARACTERS or text != text.encode(errors="replace").decode():
        raise click.BadParameter(f"write at most {_CHARACTERS} characters of UTF-8")
    return text


_option = partial(
    click.option, "--reason", callback=_checked, metavar="TEXT", help="Why, in your words. The journal keeps it."
)
reason_option, optional_reason_option = _option(required=True), _option()
