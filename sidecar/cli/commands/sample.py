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
    from sidecar.cli.cohorts import chosen_by, for_each
    from sidecar.cli.targets import Results, name_one
    from sidecar.evidence.cohort import Cohort
    from sidecar.evidence.sample.run import Sample, draw_sample, plan_sample
    from sidecar.operate.submit import submit

    if not plan and not (source and out):
        raise click.UsageError("give --source and --out, or --plan")
    chosen, paths = chosen_by(selection), selection["settings"].rulebook().paths
    if source and not plan:
        chosen = [
            one for one in chosen if paths[one.path].source_name(source) in paths[one.path].targets[one.target].sources
        ] or chosen
        if len(chosen) > 1:
            raise name_one("a sample's file is for one path and target", chosen)

    def work(cohort: Cohort) -> Sample:
        if source and out and not plan:
            return draw_sample(
                cohort, source=source, out=out, size=size, margin=margin, by=by, seed=seed, context=context
            )
        return plan_sample(cohort, size=size, margin=margin, by=by)

    results = for_each(Results(chosen), selection, work)
    for sample in results.done.values():
        if out and sample.records and selection["ledger"] is None:  # A replay learns of the draw from the file.
            try:
                submit(selection["settings"], sample.records)
            except BaseException:
                out.unlink()
                raise
    results.show(as_json, Sample.text)
    results.raise_if_failed()
