from typing import Any, Literal

import click

from sidecar.cli.audit_options import attributes_in, evidence_option, flow_option, given_option, stage_option
from sidecar.cli.ledger_options import cohort_options, latest_option
from sidecar.settings.flows import Stage


@click.command("audit")
@cohort_options
@latest_option
@click.option("--by", metavar="ATTR[,ATTR]", multiple=True, help="The groups. Several give their intersections.")
@stage_option
@given_option
@click.option("--reference", metavar="VALUE", multiple=True, help="The group to compare with. Default: the largest.")
@evidence_option
@flow_option
def command(
    by: tuple[str, ...],
    stage: Stage,
    given: str | None,
    reference: tuple[str, ...],
    evidence: Literal["best", "independent", "all"],
    flow: str | None,
    as_json: bool,
    **selection: Any,
) -> None:
    """Say who bears the errors, and where a disparity arises."""
    from msgspec.structs import replace

    from sidecar import terminal
    from sidecar.cli.cohorts import chosen_by, for_each
    from sidecar.cli.targets import Results
    from sidecar.evidence.audit.population import Question
    from sidecar.evidence.audit.run import Audit, audit
    from sidecar.evidence.audit.tables import as_text, audit_sections
    from sidecar.evidence.cohort import Cohort, open_cohort

    question = Question(attributes_in(",".join(by)), stage, given, evidence, reference)

    def work(cohort: Cohort) -> Audit:
        only = cohort.path.attributes if len(cohort.path.attributes) == 1 else ()
        return audit(cohort, replace(question, by=question.by or only))

    if flow is None:
        results = for_each(Results(chosen_by(selection)), selection, work)
        results.show(as_json, lambda result: as_text(audit_sections(result)))
        return results.raise_if_failed()

    from sidecar.evidence.audit.flow.run import audit_flow, home_of
    from sidecar.evidence.audit.flow.tables import flow_sections

    if given or selection["path"] or selection["target"]:
        raise click.UsageError("--path, --target and --given do not go with --flow, which names its own paths")
    selection["path"], selection["target"] = home_of(selection["settings"], flow)
    with open_cohort(**selection) as cohort:
        followed = audit_flow(cohort, flow, question)
    click.echo(terminal.as_json(followed) if as_json else as_text(flow_sections(followed)))
