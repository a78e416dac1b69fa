import sys
from pathlib import Path
from typing import Any

import click

from sidecar.cli.ledger_options import baseline_option, candidate_option, cohort_options, latest_option


@click.command("gate")
@cohort_options
@latest_option
@candidate_option
@baseline_option
@click.option("--metrics", type=click.Path(dir_okay=False, path_type=Path), help="Write Prometheus metrics here.")
@click.option("--push", metavar="URL", help="Send the same metrics to this Prometheus Pushgateway.")
def command(
    as_json: bool, candidate: str | None, baseline: str | None, metrics: Path | None, push: str | None, **selection: Any
) -> None:
    """Say whether a cohort may be trained on. Exit 1 if not."""
    from sidecar import terminal
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.gate.metrics import publish
    from sidecar.evidence.gate.run import judge

    with open_cohort(**selection) as cohort:
        verdict = judge(cohort, candidate, baseline)
        click.echo(terminal.as_json(verdict) if as_json else verdict.text())
        if metrics or push:
            publish(cohort, verdict, metrics, push)
    if verdict.blocking:
        sys.exit(1)
