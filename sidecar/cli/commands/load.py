from pathlib import Path

import click

from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import config_option
from sidecar.settings import Settings


@click.command("load")
@config_option
@click.option("--wait", default=120, show_default=True, type=click.IntRange(1), help="Seconds to wait for the sidecar.")
@json_option
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(dir_okay=False, path_type=Path))
def command(settings: Settings, wait: int, as_json: bool, files: tuple[Path, ...]) -> None:
    """Send the reviews in a file of `sidecar sample` to the running sidecar. Sending them again does no harm."""
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.load import load

    loaded = load(Deployment.running(settings), files, wait)
    click.echo(terminal.as_json(loaded) if as_json else loaded.text())
