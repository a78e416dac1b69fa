"""Options of the commands that read a ledger."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

from sidecar.cli.options import TIME, config_option
from sidecar.settings.base import parse_duration

F = TypeVar("F", bound=Callable[..., Any])

ledger_option = click.option(
    "--ledger",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A ledger's folder, or an archive. Default: the configured topics, or the embedded folder.",
)
as_of_option = click.option("--as-of", type=TIME, help="Read the ledger as it stood then. Default: its clock.")
path_option = click.option("--path", help="The kind of decision. Default: every path.")
target_option = click.option("--target", help="The path's target. Default: every target.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
from_option = click.option("--from", "start", type=TIME, help="Only decisions made at or after this time.")
to_option = click.option("--to", "end", type=TIME, help="Only decisions made before this time.")


def _duration(context: click.Context, option: click.Parameter, text: str | None) -> timedelta | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


latest_option = click.option(
    "--latest",
    metavar="DURATION",
    callback=_duration,
    help="In place of --from: this much time, such as 30d, up to --to or else the last window that has closed.",
)
age_option = click.option(
    "--at-age",
    "age",
    metavar="DURATION",
    callback=_duration,
    help="Judge every label on only this much of its window, such as 7d, to compare young decisions with old ones.",
)
candidate_option = click.option("--candidate", metavar="VERSION", help="The model version that claims a gain.")
baseline_option = click.option("--baseline", metavar="VERSION", help="The model version that it would replace.")


def cohort_options(command: F) -> F:
    """Adds `as_json`, and the arguments of `open_cohort`: settings, ledger, path, target, as_of, start and end."""
    options = (config_option, ledger_option, path_option, target_option, as_of_option, from_option, to_option)
    for option in reversed((*options, json_option)):
        command = option(command)
    return command
