from datetime import datetime
from pathlib import Path

import click

from sidecar.cli.ledger_options import from_option, json_option, ledger_option, path_option, target_option, to_option
from sidecar.cli.options import config_option
from sidecar.cli.reasons import optional_reason_option
from sidecar.cli.targets import Results, choose
from sidecar.settings import Settings


@click.command("hold")
@config_option
@ledger_option
@path_option
@target_option
@from_option
@to_option
@click.option("--release", is_flag=True, help="Lift the holds on the period, whoever placed them.")
@optional_reason_option
@click.option("--wait", default=900, show_default=True, type=click.IntRange(1), help="Seconds to wait for the sidecar.")
@json_option
def command(
    settings: Settings,
    ledger: Path | None,
    path: str | None,
    target: str | None,
    start: datetime | None,
    end: datetime | None,
    release: bool,
    reason: str | None,
    wait: int,
    as_json: bool,
) -> None:
    """Keep a period's labels out of the training topic, or release them. With no --reason, list the holds."""
    from sidecar import terminal
    from sidecar.operate import text
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.holds import listing, orders

    if reason is None and (release or start or end):
        raise click.UsageError("give --reason to hold or release a period, or no period to list the holds")
    if start and end and start >= end:
        raise click.UsageError("--from is not before --to")
    deployment = Deployment(settings, ledger)
    chosen = choose(settings, path, target)  # A misspelt name must not look like one with no holds.
    if reason is None:
        with deployment.ledger() as opened:
            held = listing.in_force(opened, path, target)
        shown = text.screen(listing.lines(held)) or "Nothing is on hold."
        return click.echo(terminal.as_json({"holds": held}) if as_json else shown)
    orders.require_a_sidecar(deployment)
    results = Results[tuple[orders.Order, orders.Done]](chosen)
    for one in chosen:
        order = orders.Order(release, *one, start, end, reason)
        with results.attempt(one):
            results.done[one] = order, orders.carry_out(deployment, order, wait)
    results.show(as_json, text=lambda one: orders.describe(*one), json=lambda one: one[1])
    results.raise_if_failed()
