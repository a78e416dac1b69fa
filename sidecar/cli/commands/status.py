from pathlib import Path

import click

from sidecar.cli.ledger_options import json_option, ledger_option
from sidecar.cli.options import config_option
from sidecar.settings import Settings


@click.command("status")
@config_option
@ledger_option
@json_option
def command(settings: Settings, ledger: Path | None, as_json: bool) -> None:
    """Show the clock, what holds it back, and the lag."""
    from sidecar import terminal
    from sidecar.operate import status
    from sidecar.operate.deployment import Deployment

    found = status.status(Deployment(settings, ledger))
    click.echo(terminal.as_json(found) if as_json else status.describe(found))
