from pathlib import Path
from typing import Any

import click

from sidecar.cli.ledger_options import cohort_options, latest_option


def _names(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@click.command("sample")
@cohort_options
@latest_option
@click.option("--source", help="The independent source that will review the sample.")
@click.option("--size", type=click.IntRange(1, 100_000), help="How many decisions to draw.")
@click.option(
    "--margin", type=click.FloatRange(0, min_open=True), help="In place of --size: the margin of error, such as 0.03."
)
@click.option(
    "--by",
    default="score_band,action",
    show_default=True,
    callback=_names,
    help="What makes the strata: score_band, action, overridden and attributes, with commas between.",
)
@click.option("--context", default="", callback=_names, help="Attributes and features to show to the reviewers.")
@click.option("--seed", default=0, show_default=True, help="Another seed gives another sample.")
@click.option("--plan", is_flag=True, help="Only say how many reviews are needed, and in which strata.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The CSV file to write.")
def command(
    as_json: bool,
    source: str | None,
    size: int | None,
    margin: float | None,
    by: list[str],
    context: list[str],
    seed: int,
    plan: bool,
    out: Path | None,
    **selection: Any,
) -> None:
    """Draw a random sample of decisions for a blind review."""
    from sidecar import terminal
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.sample.run import draw_sample, plan_sample
    from sidecar.operate.submit import submit

    if not plan and not (source and out):
        raise click.UsageError("give --source and --out, or --plan")
    with open_cohort(**selection) as cohort:
        if source and out and not plan:
            sample = draw_sample(
                cohort, source=source, out=out, size=size, margin=margin, by=by, seed=seed, context=context
            )
        else:
            sample = plan_sample(cohort, size=size, margin=margin, by=by)
    if out and sample.records and selection["ledger"] is None:  # A replay learns of the draw from the file.
        try:
            submit(selection["settings"], sample.records)
        except BaseException:
            out.unlink()
            raise
    click.echo(terminal.as_json(sample) if as_json else sample.text())
