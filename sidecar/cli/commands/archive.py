from contextlib import suppress
from pathlib import Path

import click

from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import config_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings


@click.command("archive")
@config_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep a copy in this folder, in place of archive.location. Nothing is trimmed.",
)
@click.option("--if-configured", is_flag=True, help="Do nothing if the settings have no archive.location.")
@click.option("--accept-loss", is_flag=True, help="Begin a new archive even if the topics' oldest records are gone.")
@click.option("--push", metavar="URL", help="Tell this Prometheus Pushgateway how the run went.")
@json_option
def command(
    settings: Settings, out: Path | None, if_configured: bool, accept_loss: bool, push: str | None, as_json: bool
) -> None:
    """Add what is new on the ledger's topics to its archive, and trim the topics if the settings say so."""
    from sidecar.ledger.archive import metrics
    from sidecar.ledger.archive.location import Location
    from sidecar.ledger.archive.writer import archive
    from sidecar.ledger.base import rfc3339
    from sidecar.rules.ledger import to_json

    if not out and not settings.archive.location:
        if if_configured:
            return click.echo("Nothing was archived, since the settings have no archive.location.", err=True)
        raise SidecarError("set archive.location, or give --out DIR")
    if not settings.kafka.bootstrap:
        raise SidecarError("archive copies from Kafka: set kafka.bootstrap, or SIDECAR_KAFKA__BOOTSTRAP")
    try:
        done = archive(settings, Location.folder(out) if out else None, accept_loss=accept_loss)
    except Exception:
        if push:
            with suppress(SidecarError):  # The run's own error matters more.
                metrics.push(push, settings.kafka.prefix, failed=True)
        raise
    if done.migrated:
        click.echo("Migrated the archive to format 2. Queries must now read the Delta tables under delta/.", err=True)
    if as_json:
        click.echo(to_json(done))
    else:
        click.echo(f"Added {_counts(done.added)}.")
        if done.purged:
            click.echo(f"Purged {done.purged:,} erased records.")
        if any(done.trimmed.values()):
            click.echo(f"Trimmed the topics by this many offsets: {_counts(done.trimmed)}.")
        clock = done.clock and rfc3339(done.clock)
        click.echo(f"The archive is complete up to {clock}." if clock else "The ledger has no clock yet.")
    if push:
        metrics.push(push, settings.kafka.prefix, failed=False, clock=done.clock)


def _counts(by_stream: dict[str, int]) -> str:
    return ", ".join(f"{stream} {count:,}" for stream, count in by_stream.items())
