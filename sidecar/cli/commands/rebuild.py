import re
from pathlib import Path
from typing import Literal

import click

from sidecar.cli.files import CONTEXT, files_argument, files_in
from sidecar.cli.ledger_options import ledger_option
from sidecar.cli.options import config_option
from sidecar.settings import Settings
from sidecar.terminal import as_json


def _prefix(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", text):
        raise click.BadParameter("use up to 200 letters, digits, dots, dashes and underscores")
    return text


@click.command("rebuild", context_settings=CONTEXT)
@config_option
@ledger_option
@click.option("--from-prefix", metavar="P", callback=_prefix, help="The old ledger's prefix. Default: kafka.prefix.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The new ledger's folder. With --to-prefix, a folder to work in (default: rebuild-P).",
)
@click.option("--diff", "only_diff", is_flag=True, help="Say what would change, and write nothing.")
@click.option("--json", "in_json", is_flag=True, help="With --diff: print JSON.")
@click.option("--to-prefix", metavar="P", callback=_prefix, help="Build a live ledger on Kafka, under this prefix.")
@click.option("--reread", metavar="NAME", multiple=True, help="Read this input's topic again, from its beginning.")
@click.option(
    "--unmatched",
    type=click.Choice(["keep", "drop"]),
    help="What to do with old records for which the input that is read again has no counterpart. Default: stop.",
)
@click.option("--trust-silence", is_flag=True, help="A source has always reported on a target that is new.")
@click.option("--wait", "wait_s", type=click.FloatRange(0), default=300, help="Seconds to wait for the old workers.")
@files_argument
def command(
    settings: Settings,
    ledger: Path | None,
    from_prefix: str | None,
    out: Path | None,
    only_diff: bool,
    in_json: bool,
    to_prefix: str | None,
    reread: tuple[str, ...],
    unmatched: Literal["keep", "drop"] | None,
    trust_silence: bool,
    wait_s: float,
    words: tuple[str, ...],
) -> None:
    """Make a ledger again from its own records, under new settings. The old one is never changed.

    After mending a mapping, give its files after --input NAME, or its topic with --reread NAME. What they give then
    replaces what the old mapping made.
    """
    from sidecar.operate.rebuild import diff
    from sidecar.operate.rebuild.remapping import Remapping
    from sidecar.operate.rebuild.run import Request, rebuild
    from sidecar.operate.rebuild.source import Source
    from sidecar.operate.rebuild.to_topics import rebuild_live

    if only_diff == bool(out or to_prefix):
        raise click.UsageError("give --out or --to-prefix, or else --diff")
    if in_json and not only_diff:
        raise click.UsageError("--json goes with --diff")
    if from_prefix and (ledger or not settings.kafka.bootstrap):
        raise click.UsageError("--from-prefix needs kafka.bootstrap, and does not go with --ledger")
    old = _with_prefix(settings, from_prefix)
    if to_prefix == old.kafka.prefix and not ledger:
        raise click.UsageError(f"{to_prefix} would be both the old prefix and the new: give the old as --from-prefix")
    remapping = Remapping(files_in(words, settings), [_topic_of(settings, name) for name in reread], unmatched)
    if unmatched and not remapping:
        raise click.UsageError("--unmatched goes with files or --reread")
    request = Request(_with_prefix(settings, to_prefix), Source(old, ledger), remapping, trust_silence)
    if to_prefix:
        click.echo(rebuild_live(request, out or Path(f"rebuild-{to_prefix}"), wait_s))
        click.echo(f'Set kafka.prefix = "{to_prefix}" in these settings, and start `sidecar run` with them.')
    elif out:
        click.echo(rebuild(request, out).text())
    else:
        click.echo((as_json if in_json else diff.describe)(diff.diff(request)))


def _with_prefix(settings: Settings, prefix: str | None) -> Settings:
    kafka = settings.kafka.model_copy(update={"prefix": prefix or settings.kafka.prefix})
    return settings.model_copy(update={"kafka": kafka})


def _topic_of(settings: Settings, name: str) -> str:
    if name not in settings.inputs or not (topic := settings.inputs[name].topic):
        raise click.BadParameter(f"the settings have no input {name!r} with a topic", param_hint="--reread")
    return topic
