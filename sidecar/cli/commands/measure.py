from pathlib import Path
from typing import Any

import click

from sidecar.cli.ledger_options import age_option, cohort_options, latest_option


@click.command("measure")
@cohort_options
@latest_option
@age_option
@click.option(
    "--target-policy",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file of action, position and probability: estimate the outcome rate under that policy.",
)
@click.option("--target-threshold", type=float, help="Estimate the outcome rate under this cut on the logged score.")
@click.option("--above", metavar="ACTION", help="The action at or above the cut, if the logs do not show which.")
@click.option("--below", metavar="ACTION", help="The action below the cut, if the logs do not show which.")
def command(
    as_json: bool,
    target_policy: Path | None,
    target_threshold: float | None,
    above: str | None,
    below: str | None,
    **selection: Any,
) -> None:
    """Measure how far our own decisions shape the labels."""
    from sidecar.cli.cohorts import chosen_by, for_each
    from sidecar.cli.targets import Results
    from sidecar.errors import SidecarError
    from sidecar.evidence.cohort import Cohort
    from sidecar.evidence.columns import OF_MEASURES
    from sidecar.evidence.measures.other_policy import Threshold
    from sidecar.evidence.measures.run import measure
    from sidecar.evidence.measures.tables import describe

    if target_threshold is None and (above is not None or below is not None):
        raise click.UsageError("--above and --below go with --target-threshold")
    if target_threshold is not None and target_policy:
        raise click.UsageError("give --target-policy or --target-threshold, not both")
    policy = target_policy if target_threshold is None else Threshold(target_threshold, above, below)
    chosen = chosen_by(selection)
    if policy is not None and len(paths := dict.fromkeys(one.path for one in chosen)) > 1:
        raise SidecarError(f"another policy is about the actions of one path: give --path, one of {', '.join(paths)}")

    def work(cohort: Cohort) -> tuple[object, str]:
        measures = measure(cohort, policy)
        return measures, "" if as_json else describe(cohort, measures)

    results = for_each(Results(chosen), selection | {"names": OF_MEASURES}, work)
    results.show(as_json, text=lambda one: one[1], json=lambda one: one[0])
    results.raise_if_failed()
