import click

from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import config_option
from sidecar.cli.reasons import reason_option
from sidecar.settings import Settings


@click.command("accept-loss")
@config_option
@click.option("--topic", required=True, help="The input topic that `sidecar status` names.")
@reason_option
@click.option("--wait", default=120, show_default=True, type=click.IntRange(1), help="Seconds to wait for the sidecar.")
@json_option
def command(settings: Settings, topic: str, reason: str, wait: int, as_json: bool) -> None:
    """Go on without input that was deleted unread, and declare an outage of the sources that it could carry."""
    from sidecar import terminal
    from sidecar.operate import accept_loss
    from sidecar.operate.deployment import Deployment

    result = accept_loss.accept_loss(Deployment.running(settings), topic, reason, wait)
    click.echo(terminal.as_json(result) if as_json else accept_loss.describe(result))
