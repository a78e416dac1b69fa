from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from sidecar.cli.ledger_options import F, as_of_option, json_option, ledger_option
from sidecar.cli.options import config_option
from sidecar.cli.reasons import reason_option
from sidecar.rules.quarantine import REASONS
from sidecar.settings import Settings


def _entry_options(by_reason: str) -> Callable[[F], F]:
    """`by_reason` is the name of the option that chooses entries by their reason."""
    options = (
        config_option,
        ledger_option,
        as_of_option,
        click.option("--path", help="Only entries of this path."),
        click.option("--target", help="Leave out entries of other targets."),
        click.option(
            by_reason, "reasons", multiple=True, type=click.Choice(REASONS), metavar="REASON", help="Repeatable."
        ),
        click.option("--id", "ids", multiple=True, metavar="QUARANTINE_ID", help="Repeatable."),
        json_option,
    )

    def add(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return add


_dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
_wait_option = click.option(
    "--wait", default=120, show_default=True, type=click.IntRange(0), help="Seconds to wait for the sidecar."
)


@click.group("quarantine")
def command() -> None:
    """See what is in quarantine, send it through again, or dismiss it."""


@command.command("list")
@_entry_options("--reason")
@click.option("--examples", default=2, show_default=True, type=click.IntRange(0), help="For each reason.")
def list_entries(
    settings: Settings, ledger: Path | None, as_of: datetime | None, as_json: bool, examples: int, **choice: Any
) -> None:
    """Group the open entries by reason, with examples and the fix."""
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.quarantine import listing
    from sidecar.operate.quarantine.entries import EntryFilter

    with Deployment(settings, ledger).ledger() as opened:
        found = listing.listing(settings, opened, as_of, EntryFilter(**choice), examples)
    click.echo(terminal.as_json(found) if as_json else listing.describe(found))


@command.command("redrive")
@_entry_options("--reason")
@_dry_run_option
@_wait_option
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="For a replayed folder: the new ledger.")
def redrive_entries(
    settings: Settings,
    ledger: Path | None,
    as_of: datetime | None,
    as_json: bool,
    dry_run: bool,
    wait: int,
    out: Path | None,
    **choice: Any,
) -> None:
    """Send open entries through again after a change of settings, and resolve them."""
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.quarantine import redrive, redrive_folder
    from sidecar.operate.quarantine.entries import EntryFilter

    sidecar = Deployment(settings, ledger)
    if sidecar.folder is None or sidecar.has_state:
        if out:
            raise click.UsageError("--out is for a replayed folder: a running sidecar adds to its own ledger")
        sent = redrive.redrive(sidecar, EntryFilter(**choice), as_of, dry_run=dry_run, wait_s=wait)
        click.echo(terminal.as_json(sent) if as_json else redrive.describe(sent))
    else:
        if not (out or dry_run):
            raise click.UsageError("a replayed folder is redriven by replaying its files: give --out DIR or --dry-run")
        replayed = redrive_folder.replay_again(
            settings, sidecar.folder, None if dry_run else out, EntryFilter(**choice), as_of
        )
        click.echo(terminal.as_json(replayed) if as_json else redrive_folder.describe(replayed))


@command.command("dismiss")
@_entry_options("--entry-reason")
@reason_option
@_dry_run_option
@_wait_option
def dismiss_entries(
    settings: Settings,
    ledger: Path | None,
    as_of: datetime | None,
    as_json: bool,
    reason: str,
    dry_run: bool,
    wait: int,
    **choice: Any,
) -> None:
    """Resolve open entries without using their records. It cannot be undone.

    Labels that waited for such a record are then made without it. A label whose gap's entry is dismissed keeps the gap.
    """
    from sidecar import terminal
    from sidecar.operate.deployment import Deployment
    from sidecar.operate.quarantine import dismiss
    from sidecar.operate.quarantine.entries import EntryFilter

    if not (choice["ids"] or choice["reasons"]):
        raise click.UsageError("choose the entries with --id or --entry-reason: the other options only narrow that")
    result = dismiss.dismiss(
        Deployment(settings, ledger), EntryFilter(**choice), reason, as_of, dry_run=dry_run, wait_s=wait
    )
    click.echo(terminal.as_json(result) if as_json else dismiss.describe(result))
