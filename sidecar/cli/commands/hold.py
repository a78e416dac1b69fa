from datetime import datetime
from pathlib import Path

import click

from sidecar.cli.ledger_options import from_option, json_option, ledger_option, path_option, target_option, to_option
from sidecar.cli.options import config_option
from sidecar.cli.reasons import optional_reason_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings


def _chosen(what: str, given: str | None, declared: list[str]) -> str:
    if given in declared or (given is None and len(declared) == 1):
        return given or declared[0]
    raise SidecarError(f"give --{what} as one of those in the settings: {', '.join(declared) or 'there are none'}")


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
    if reason is not None or path or target:  # A misspelt name must not look like one with no holds.
        path = _chosen("path", path, list(settings.paths))
    if path and (reason is not None or target):
        target = _chosen("target", target, list(settings.paths[path].targets))
    if reason is None:
        with deployment.ledger() as opened:
            held = listing.in_force(opened, path, target)
        shown = text.screen(listing.lines(held)) or "Nothing is on hold."
        return click.echo(terminal.as_json({"holds": held}) if as_json else shown)
    assert path and target
    orders.require_a_sidecar(deployment)
    order = orders.Order(release, path, target, start, end, reason)
    done = orders.carry_out(deployment, order, wait)
    click.echo(terminal.as_json(done) if as_json else orders.describe(order, done))
