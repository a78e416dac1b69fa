from datetime import datetime
from pathlib import Path

import click

from sidecar.cli.ledger_options import as_of_option, json_option, ledger_option, path_option, target_option
from sidecar.cli.options import config_option
from sidecar.settings import Settings


@click.command("explain")
@click.argument("decision_id")
@config_option
@ledger_option
@as_of_option
@path_option
@target_option
@json_option
def command(
    decision_id: str,
    settings: Settings,
    ledger: Path | None,
    as_of: datetime | None,
    path: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Tell one decision's story, and what it still waits for."""
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.explain.run import describe, explain

    found = explain(Deployment(settings, ledger), decision_id, path, target, as_of)
    as_data = found[0] if len(found) == 1 else {"decisions": found}
    click.echo(terminal.as_json(as_data) if as_json else "\n\n".join(map(describe, found)))
