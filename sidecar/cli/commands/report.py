from pathlib import Path
from typing import Any, Literal

import click

from sidecar.cli.audit_options import attributes_in, evidence_option, flow_option, given_option, stage_option
from sidecar.cli.ledger_options import baseline_option, candidate_option, cohort_options, latest_option
from sidecar.settings.flows import Stage


@click.command("report")
@cohort_options
@latest_option
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The HTML file to write.")
@click.option("--by", metavar="ATTR[,ATTR]", multiple=True, help="An audit; repeat for more. Default: each attribute.")
@stage_option
@given_option
@evidence_option
@flow_option
@candidate_option
@baseline_option
def command(
    out: Path,
    by: tuple[str, ...],
    stage: Stage,
    given: str | None,
    evidence: Literal["best", "independent", "all"],
    flow: str | None,
    candidate: str | None,
    baseline: str | None,
    as_json: bool,
    **selection: Any,
) -> None:
    """Write the verdict, the measures and the audit as one HTML page."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("name a file that ends in .html", param_hint="--out")
    if flow is not None and (given or selection["path"] or selection["target"]):
        raise click.UsageError("--path, --target and --given do not go with --flow, which names its own paths")

    from sidecar import terminal
    from sidecar.evidence.audit.flow.run import home_of
    from sidecar.evidence.audit.population import Question
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.report.page import write_report

    if flow is not None:
        selection["path"], selection["target"] = home_of(selection["settings"], flow)
    with open_cohort(**selection) as cohort:
        verdict = write_report(
            cohort,
            out,
            groupings=[attributes_in(one) for one in by],
            question=Question((), stage, given, evidence),
            flow=flow,
            candidate=candidate,
            baseline=baseline,
        )
    summary = {"out": str(out), "verdict": verdict.verdict, "blocking": verdict.blocking}
    click.echo(terminal.as_json(summary) if as_json else f"The report is in {terminal.escaped(out)}")
