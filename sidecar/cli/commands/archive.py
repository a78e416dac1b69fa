from pathlib import Path

import click

from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import config_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings


@click.command("archive")
@config_option
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The archive's folder.")
@json_option
def command(settings: Settings, out: Path, as_json: bool) -> None:
    """Copy what is new on the ledger's topics to Parquet."""
    from sidecar.ledger.archive.writer import archive
    from sidecar.ledger.base import rfc3339
    from sidecar.ledger.topics import TopicLedger
    from sidecar.rules.ledger import to_json

    if not settings.kafka.bootstrap:
        raise SidecarError("archive copies from Kafka: set kafka.bootstrap, or SIDECAR_KAFKA__BOOTSTRAP")
    with TopicLedger(settings) as source:
        done = archive(source, out)
    if as_json:
        click.echo(to_json(done))
        return
    click.echo("Added " + ", ".join(f"{stream} {count:,}" for stream, count in done.added.items()) + ".")
    if done.purged:
        click.echo(f"Purged {done.purged:,} erased records.")
    click.echo(
        f"The archive is complete up to {rfc3339(done.clock)}." if done.clock else "The ledger has no clock yet."
    )
