from pathlib import Path
from typing import Any

import click

from sidecar.cli.ledger_options import cohort_options, latest_option


@click.command("measure")
@cohort_options
@latest_option
@click.option(
    "--target-policy",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file of action, position and probability: estimate the outcome rate under that policy.",
)
def command(as_json: bool, target_policy: Path | None, **selection: Any) -> None:
    """Measure how far our own decisions shape the labels."""
    from sidecar import terminal
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.measures.run import measure
    from sidecar.evidence.measures.tables import describe

    with open_cohort(**selection) as cohort:
        measures = measure(cohort, target_policy)
        click.echo(terminal.as_json(measures) if as_json else describe(cohort, measures))
