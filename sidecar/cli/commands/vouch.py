from datetime import datetime

import click

from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import TIME, config_option
from sidecar.cli.reasons import reason_option
from sidecar.settings import Settings


@click.command("vouch")
@config_option
@click.option("--path", help="Optional when only one path has the source.")
@click.option("--source", required=True, help="As the settings declare it.")
@click.option("--from", "since", type=TIME, required=True, help="The start of the span.")
@click.option("--to", "until", type=TIME, required=True, help="Its end, which must not be in the future.")
@reason_option
@click.option("--force", is_flag=True, help="Vouch although the quarantine may hold outcomes of the source.")
@click.option("--wait", default=120, show_default=True, type=click.IntRange(1), help="Seconds to wait for the sidecar.")
@json_option
def command(
    settings: Settings,
    path: str | None,
    source: str,
    since: datetime,
    until: datetime,
    reason: str,
    force: bool,
    wait: int,
    as_json: bool,
) -> None:
    """Say that a source has reported everything in a span, so that its silence there is evidence."""
    from sidecar import terminal
    from sidecar.operate import vouch
    from sidecar.operate.deployment import Deployment

    claim = vouch.Claim(path, source, since, until, reason)
    result = vouch.vouch(Deployment.running(settings), claim, force=force, wait_s=wait)
    click.echo(terminal.as_json(result) if as_json else vouch.describe(result))
