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
    """Write a cohort's eligible labels as Parquet, if the gate passes."""
    from sidecar import terminal
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.export import DATA, Blocked, export
    from sidecar.evidence.text import paragraph

    with open_cohort(**selection) as cohort:
        try:
            manifest = export(cohort, out, waive, reason, candidate, baseline, evidence)
        except Blocked as blocked:
            click.echo(terminal.as_json(blocked.verdict) if as_json else blocked.verdict.text())
            flags = " ".join(f"--waive {name}" for name in blocked.unwaived)
            advice = f"to export anyway, add {flags} --reason TEXT" if blocked.rows else "there are no rows to export"
            click.echo(f"sidecar: nothing was written, because the gate blocks: {advice}", err=True)
            sys.exit(1)
    if as_json:
        click.echo(terminal.as_json(manifest))
        return
    lines = [
        f"{cohort.scope.describe()}.",
        f"Wrote {manifest['rows']:,} of {cohort.size:,} labels ({manifest['cases']:,} cases) to {out / DATA}.",
        f"With the column `weight`, they stand for about {manifest['stands_for']:,} decisions.",
        *(f"Left out for {why}: {count:,}" for why, count in manifest["left_out"].items()),
        *(f"Waived: {waiver['check']}" for waiver in manifest["waivers"]),
    ]
    click.echo("\n".join(map(terminal.escaped, lines)))
    if not manifest["waivers"]:
        click.echo(paragraph(manifest["gate"].claim))
