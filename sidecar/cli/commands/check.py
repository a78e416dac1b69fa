import json
import sys
from functools import partial

import click

from sidecar.cli.files import CONTEXT, files_argument, files_in
from sidecar.cli.options import config_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings


@click.command("check", context_settings=CONTEXT)
@config_option
@click.option("--live", is_flag=True, help="Also try Kafka and Redis: access, topic settings and clocks.")
@click.option("--sample", type=click.IntRange(1, 10_000), help="Read this many recent messages of each input's topic.")
@click.option("--message", "whole", is_flag=True, help="Each FILE is one message, as it would come over the wire.")
@click.option("--key", help="The key of that message.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="A header of that message.")
@click.option("--show", default=5, type=click.IntRange(0), help="How many records, and refusals, to show. Default: 5.")
@click.option("--json", "as_json", is_flag=True, help="Print every result, as JSON Lines.")
@files_argument
def command(
    settings: Settings,
    live: bool,
    sample: int | None,
    whole: bool,
    key: str | None,
    headers: tuple[str, ...],
    show: int,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Check the settings, and show what sample messages would become.

    FILEs are given as for replay. Without --live, nothing is written anywhere. The exit status is 1 if a sample would
    be quarantined, and 2 if --live finds a problem.
    """
    from sidecar.operate.check import samples
    from sidecar.operate.check.preview import Preview

    if wrong := [header for header in headers if "=" not in header]:
        raise click.BadParameter(f"write {wrong[0]!r} as NAME=VALUE", param_hint="--header")
    pairs = [(name, value) for name, _, value in (header.partition("=") for header in headers)]
    files = files_in(words, settings)
    preview = Preview(settings, click.echo, partial(click.echo, err=True), show, as_json)
    for file, name in files:
        if whole or key or headers:
            preview.add(str(file), name, samples.from_message(settings, file, name, key, pairs, preview.tally))
        else:
            preview.add(str(file), name, samples.from_file(settings, file, name, preview.tally))
    if sample:
        for topic, name, messages in samples.from_topics(settings, sample, preview.tally):
            preview.add(f"topic {topic}", name, messages)
    if live:
        _check_live(settings, as_json)
    sys.exit(1 if preview.refused else 0)


def _check_live(settings: Settings, as_json: bool) -> None:
    from sidecar.kafka.findings import Finding, Level
    from sidecar.operate.check.live import check_live

    problems = 0
    for subject, findings in check_live(settings):
        problems += sum(finding.level is Level.PROBLEM for finding in findings)
        if as_json:
            for finding in findings or [Finding(Level.OK, "")]:
                click.echo(json.dumps({"subject": subject, "level": finding.level, "text": finding.text}))
        else:
            click.echo(f"{subject}:" if findings else f"{subject}: ok")
            for finding in findings:
                click.echo(f"  {finding.level}: {finding.text}".replace("\n", "\n    "))
    if problems:
        raise SidecarError(f"the live check found {problems} problem{'s' if problems > 1 else ''}")
