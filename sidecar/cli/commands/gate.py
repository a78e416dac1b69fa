import sys
from pathlib import Path
from typing import Any, Literal

import click

from sidecar.cli.ledger_options import baseline_option, candidate_option, cohort_options, latest_option

evidence_option = click.option(
    "--evidence",
    type=click.Choice(["all", "independent"]),
    default="all",
    show_default=True,
    help="Which labels to take: all that are eligible, or the independent ones alone.",
)


@click.command("gate")
@cohort_options
@latest_option
@candidate_option
@baseline_option
@evidence_option
@click.option("--metrics", type=click.Path(dir_okay=False, path_type=Path), help="Write Prometheus metrics here.")
@click.option("--push", metavar="URL", help="Send the same metrics to this Prometheus Pushgateway.")
@click.option("--enforce", is_flag=True, help="Take a blocked period out of the training topic, until it passes.")
def command(
    as_json: bool,
    candidate: str | None,
    baseline: str | None,
    evidence: Literal["all", "independent"],
    metrics: Path | None,
    push: str | None,
    enforce: bool,
    **selection: Any,
) -> None:
    """Say whether a cohort may be trained on. Exit 1 if not."""
    from sidecar import terminal
    from sidecar.cli import enforcing
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.gate.metrics import publish
    from sidecar.evidence.gate.run import judge

    settings, ledger, as_of = (selection[name] for name in ("settings", "ledger", "as_of"))
    deployment, order = enforcing.enforceable(settings, ledger, as_of, evidence) if enforce else None, None
    try:
        with open_cohort(**selection) as cohort:
            verdict = judge(cohort, candidate, baseline, evidence)
            click.echo(terminal.as_json(verdict) if as_json else verdict.text())
            order = enforcing.order_for(cohort, verdict) if enforce else None
            if metrics or push:
                publish(cohort, verdict, metrics, push)
    finally:  # A Pushgateway that is down must not keep blocked labels in training.
        if deployment and order:
            click.echo(enforcing.enforce(deployment, order), err=as_json)
    if verdict.blocking:
        sys.exit(1)
