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
    """Say whether each cohort may be trained on. Exit 1 if any may not."""
    from sidecar.cli import enforcing
    from sidecar.cli.cohorts import Contenders, chosen_by, for_each
    from sidecar.cli.targets import Chosen, Results
    from sidecar.evidence.cohort import Cohort
    from sidecar.evidence.columns import OF_THE_GATE
    from sidecar.evidence.gate import metrics as gauges
    from sidecar.evidence.gate.run import judge
    from sidecar.evidence.gate.verdict import Verdict, overall

    settings, ledger, as_of = (selection[name] for name in ("settings", "ledger", "as_of"))
    deployment = enforcing.enforceable(settings, ledger, as_of, evidence) if enforce else None
    results = Results[Verdict](chosen_by(selection))
    contenders, orders, registries = Contenders(results.chosen, candidate, baseline), {}, {}

    def work(cohort: Cohort) -> Verdict:
        verdict = judge(cohort, *contenders.of(cohort), evidence)
        one = Chosen(cohort.scope.path, cohort.scope.target)
        if enforce:
            orders[one] = enforcing.order_for(cohort, verdict)
        if metrics or push:
            registries[one] = gauges.registry_of(cohort, verdict)
        return verdict

    try:
        verdicts = for_each(results, selection | {"names": OF_THE_GATE}, work).done
        summary = overall([verdicts.get(one) for one in results.chosen])
        results.show(as_json, Verdict.text, **summary)
        if results.several and not as_json:
            against = [str(one) for one in results.chosen if one not in verdicts or verdicts[one].blocking]
            click.echo(f"\nAll cohorts: BLOCK ({'; '.join(against)})" if against else "\nAll cohorts: PASS")
        if metrics:
            gauges.write(list(registries.values()), metrics)
        if push:
            for one, verdict in verdicts.items():
                with results.attempt(one):
                    gauges.push(registries[one], verdict.cohort, push)
    finally:  # A Pushgateway that is down must not keep blocked labels in training.
        if deployment:
            for one, order in enforcing.holds_first(orders):
                with results.attempt(one):
                    said = enforcing.enforce(deployment, order)
                    click.echo(f"\n== {one} ==\n{said}" if results.several else said, err=as_json)
    results.raise_if_failed()
    if summary["verdict"] == "block":
        sys.exit(1)
