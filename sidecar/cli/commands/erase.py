import click

from sidecar.cli.options import config_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings


@click.command("erase")
@config_option
@click.option("--path", help="Optional when the settings have only one.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="A case, with all its decisions. May be repeated.")
@click.option("--decision", "decisions", multiple=True, metavar="ID", help="One decision. May be repeated.")
@click.option("--dry-run", is_flag=True, help="List what would be erased, and stop.")
@click.option(
    "--wait", type=click.IntRange(0), default=60, show_default=True, help="Seconds to wait for it; 0 for none."
)
def command(
    settings: Settings, path: str | None, cases: tuple[str, ...], decisions: tuple[str, ...], dry_run: bool, wait: int
) -> None:
    """Remove a case or a decision from the state, the training set and every later read. It cannot be undone."""
    from sidecar.operate import erase, submit

    if not cases and not decisions:
        raise click.UsageError("give --case or --decision")
    if path is None and len(settings.paths) > 1:
        raise click.UsageError(
            f"ids mean something only within a path: give --path, one of {', '.join(settings.paths)}"
        )
    with erase.open_for_erasing(settings) as ledger:
        plan = erase.plan(settings, ledger, next(iter(settings.paths)) if path is None else path, cases, decisions)
    for name in plan.unseen:
        click.echo(f"The ledger has nothing under {name!r}: check the id and the path.", err=True)
    for kind, names in (("case", plan.cases), ("decision", plan.decisions)):
        for name in names:
            click.echo(f"{kind} {name!r}")
    for name in plan.shared:
        click.echo(f"decision {name!r}, but not another case's decision with that id")
    if dry_run:
        return click.echo("Nothing was erased: this was a dry run.")
    submit.submit(settings, plan.records())
    if not wait:
        return click.echo("The erasure is stored, and a running sidecar will carry it out.")
    if not erase.wait_until_done(settings, plan, wait):
        raise SidecarError(
            f"the erasure is stored, but is not complete after {wait} s: check that `sidecar run` is up and caught up, "
            "with the same settings, then run this again to confirm"
        )
    if plan.shared:
        with erase.open_for_erasing(settings) as ledger:
            if left := plan.left_in_training(ledger):
                raise SidecarError(
                    f"the case is erased, but for its label under {', '.join(map(repr, left))} in the training topic: "
                    "retract that with --decision, which also erases the other case's decision with the same id"
                )
    click.echo("Erased.")
