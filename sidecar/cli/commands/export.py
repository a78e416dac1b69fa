import sys
from pathlib import Path
from typing import Any, Literal

import click

from sidecar.cli.commands.gate import evidence_option
from sidecar.cli.ledger_options import baseline_option, candidate_option, cohort_options, latest_option


@click.command("export")
@cohort_options
@latest_option
@candidate_option
@baseline_option
@evidence_option
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The export's folder.")
@click.option("--waive", multiple=True, metavar="CHECK", help="Export although this check blocks. Can be repeated.")
@click.option("--reason", help="Why. The manifest records it.")
def command(
    as_json: bool,
    out: Path,
    waive: tuple[str, ...],
    reason: str | None,
    candidate: str | None,
    baseline: str | None,
    evidence: Literal["all", "independent"],
    **selection: Any,
) -> None:
    """Write each cohort's eligible labels as Parquet, if the gate passes it."""
    from sidecar import terminal
    from sidecar.cli.cohorts import Contenders, chosen_by, for_each
    from sidecar.cli.targets import Chosen, Results, name_one
    from sidecar.evidence.cohort import Cohort
    from sidecar.evidence.columns import OF_THE_GATE
    from sidecar.evidence.export import DATA, Blocked, export, exported_in
    from sidecar.evidence.text import paragraph

    results = Results[tuple[object, str]](chosen_by(selection))
    if waive and results.several:
        raise name_one("a waiver is for the labels of one path and target", results.chosen)
    contenders, refusals = Contenders(results.chosen, candidate, baseline), []
    folders = {one: out.joinpath(*one.in_file_names()) if results.several else out for one in results.chosen}
    # Whoever reads the export that is already in `out` must not be left with an old one when a target is added.
    if results.several and (earlier := exported_in(out)) in folders:
        folders[Chosen(*earlier)] = out

    def work(cohort: Cohort) -> tuple[object, str]:
        folder = folders[one := Chosen(cohort.scope.path, cohort.scope.target)]
        try:
            manifest = export(cohort, folder, waive, reason, *contenders.of(cohort), evidence)
        except Blocked as blocked:
            flags = " ".join(f"--waive {name}" for name in blocked.unwaived)
            flags = f"--path {one.path} --target {one.target} {flags}" if results.several else flags
            advice = f"to export anyway, add {flags} --reason TEXT" if blocked.rows else "there are no rows to export"
            which = f" for {one}" if results.several else ""
            refusals.append(f"sidecar: nothing was written{which}, because the gate blocks: {advice}")
            return blocked.verdict, blocked.verdict.text()
        lines = [
            f"{cohort.scope.describe()}.",
            f"Wrote {manifest['rows']:,} of {cohort.size:,} labels ({manifest['cases']:,} cases) to {folder / DATA}.",
            f"With the column `weight`, they stand for about {manifest['stands_for']:,} decisions.",
            *(f"Left out for {why}: {count:,}" for why, count in manifest["left_out"].items()),
            *(f"Waived: {waiver['check']}" for waiver in manifest["waivers"]),
        ]
        claim = [] if manifest["waivers"] else [paragraph(manifest["gate"].claim)]
        shown = manifest | {"out": str(folder)} if results.several else manifest
        return shown, "\n".join([*map(terminal.escaped, lines), *claim])

    selection["names"] = OF_THE_GATE
    for_each(results, selection, work).show(as_json, text=lambda one: one[1], json=lambda one: one[0])
    for refusal in refusals:
        click.echo(refusal, err=True)
    results.raise_if_failed()
    if refusals:
        sys.exit(1)
