from datetime import datetime

import click

from sidecar.cli.files import CONTEXT, files_argument, files_in
from sidecar.cli.ledger_options import json_option
from sidecar.cli.options import TIME, config_option
from sidecar.settings import Settings


@click.command("load", context_settings=CONTEXT)
@config_option
@click.option(
    "--complete",
    "sources",
    multiple=True,
    metavar="SOURCE",
    help="Vouch that, with these files, the source has reported everything from --from to --to.",
)
@click.option("--from", "since", type=TIME, help="The start of that span.")
@click.option("--to", "until", type=TIME, help="Its end, which must not be in the future.")
@click.option("--path", help="The source's path. Optional when only one path has the source.")
@click.option("--replace", is_flag=True, help="Take the place of a lost load, when `sidecar status` asks for that.")
@click.option(
    "--wait",
    default=120,
    show_default=True,
    type=click.IntRange(1),
    help="Seconds to wait for a sidecar that makes no progress.",
)
@json_option
@files_argument
def command(
    settings: Settings,
    sources: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    path: str | None,
    replace: bool,
    wait: int,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Send files to the running sidecar: history, a nightly export, or a sample's reviews.

    A FILE is anything that `sidecar replay` reads. All of them take effect together, and loading them again does no
    harm. Exits 1 if the records were loaded but --complete could not vouch.
    """
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.load.run import Loaded, load
    from sidecar.operate.vouch import Claim

    if not (files := files_in(words, settings)):
        raise click.UsageError("name at least one FILE")
    if (sources or since or until or path) and not (sources and since and until):
        raise click.UsageError("give --complete, --from and --to together")
    reason = "sidecar load --complete"
    claims = [Claim(path, source, since, until, reason) for source in dict.fromkeys(sources)] if since and until else []
    result = load(Deployment.running(settings), files, claims, wait, replaces=replace)
    click.echo(terminal.as_json(result) if as_json else result.text())
    if isinstance(result, Loaded) and any(one.withheld for one in result.vouches):
        raise click.exceptions.Exit(1)
