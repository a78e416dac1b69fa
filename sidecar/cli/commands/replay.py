from datetime import datetime
from pathlib import Path

import click

from sidecar.cli.files import CONTEXT, files_argument, files_in
from sidecar.cli.options import TIME, config_option
from sidecar.settings import Settings


@click.command("replay", context_settings=CONTEXT)
@config_option
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The ledger's folder.")
@click.option("--as-of", type=TIME, help="Where the clock ends. Default: the last recorded time.")
@files_argument
def command(settings: Settings, out: Path, as_of: datetime | None, words: tuple[str, ...]) -> None:
    """Run the pipeline over files, with no servers.

    A FILE is JSON Lines, CSV, Avro or Parquet, or a folder of them. It holds native records, unless it
    follows --input NAME: then [inputs.NAME] in the settings maps it.
    """
    from sidecar.runtime.replay.run import replay

    if not (files := files_in(words, settings)):
        raise click.UsageError("name at least one FILE")
    click.echo(replay(settings, files, out, as_of).text())
