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
    """Write the verdict, the measures and the audit as one HTML page for each cohort."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("name a file that ends in .html", param_hint="--out")
    if flow is not None and (given or selection["path"] or selection["target"]):
        raise click.UsageError("--path, --target and --given do not go with --flow, which names its own paths")

    from sidecar import terminal
    from sidecar.cli.cohorts import Contenders, chosen_by, for_each
    from sidecar.cli.targets import Chosen, Results
    from sidecar.errors import SidecarError
    from sidecar.evidence.audit.flow.run import home_of
    from sidecar.evidence.audit.population import Question
    from sidecar.evidence.cohort import Cohort, Scope
    from sidecar.evidence.gate.verdict import Verdict, overall
    from sidecar.evidence.report.page import Listed, write_contents, write_report

    if flow is not None:
        selection["path"], selection["target"] = home_of(selection["settings"], flow)
    results = Results[Verdict](chosen := chosen_by(selection))
    contenders, groupings = Contenders(chosen, candidate, baseline), [attributes_in(one) for one in by]
    files = dict.fromkeys(chosen, out)
    if results.several:
        files = {one: out.with_name(".".join([out.stem, *one.in_file_names()]) + out.suffix) for one in chosen}
        kept = [name for one in chosen for name in selection["settings"].paths[one.path].attributes]
        if unknown := [name for name in (*attributes_in(",".join(by)), given) if name and name not in kept]:
            raise SidecarError(f"no path keeps the attribute {unknown[0]}")

    def file_of(scope: Scope) -> Path:
        return files[Chosen(scope.path, scope.target)]

    def work(cohort: Cohort) -> Verdict:
        new, old = contenders.of(cohort)
        return write_report(
            cohort,
            file_of(cohort.scope),
            groupings=groupings,
            question=Question((), stage, given, evidence),
            flow=flow,
            candidate=new,
            baseline=old,
            among_several=results.several,
        )

    verdicts = for_each(results, selection, work).done
    if results.several and verdicts:
        write_contents([Listed(*one, files[one], verdicts.get(one), results.failed.get(one)) for one in chosen], out)
    results.show(
        as_json,
        text=lambda one: f"The report is in {terminal.escaped(file_of(one.cohort))}",
        json=lambda one: {"out": str(file_of(one.cohort)), "verdict": one.verdict, "blocking": one.blocking},
        out=str(out),
        verdict=overall([verdicts.get(one) for one in chosen])["verdict"],
    )
    if results.several and not as_json:
        click.echo(f"\nThe list of them all is in {terminal.escaped(out)}")
    results.raise_if_failed()
