import click

from sidecar.cli.files import CONTEXT, files_argument, files_in
from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import config_option
from sidecar.settings import Settings

_LOWEST_RATE, _HIGHEST_RATE = 0.000001, 10_000_000


def _rate(context: click.Context, option: click.Parameter, rate: float) -> float:
    if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:  # Click's own range lets "nan" through.
        raise click.BadParameter(f"give the decisions a second, from {_LOWEST_RATE:f} to {_HIGHEST_RATE:,}")
    return rate


@click.command("size", context_settings=CONTEXT)
@config_option
@click.option("--rate", required=True, type=float, callback=_rate, help="Decisions a second, on average, on all paths.")
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    default=365,
    show_default=True,
    help="Show what is kept for ever as it will be after this many days.",
)
@json_option
@files_argument
def command(settings: Settings, rate: float, days: int, as_json: bool, words: tuple[str, ...]) -> None:
    """Say what RAM, disk, Kafka and workers a load needs.

    It runs a sample of your records through the join, with no servers. The FILEs are as for `sidecar replay`.
    """
    from sidecar import terminal
    from sidecar.operate.size.run import size
    from sidecar.operate.size.text import describe

    if not (files := files_in(words, settings)):
        raise click.UsageError("name at least one FILE, with a sample of your records")
    plan = size(settings, files, rate, days)
    click.echo(terminal.as_json(plan) if as_json else describe(plan))
