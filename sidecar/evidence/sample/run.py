"""`sidecar sample`: plans or draws a stratified random sample of a cohort."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.evidence import text
from sidecar.evidence.cohort import Cohort, Scope, naive
from sidecar.evidence.sample import allocation, blind_file
from sidecar.evidence.sample.strata import Stratum, first_forgotten, make_frame
from sidecar.intake.review_keys import DrawnStratum
from sidecar.ledger.base import rfc3339
from sidecar.rules.codes import ObservationState
from sidecar.rules.ledger import to_json
from sidecar.terminal import counted

FORMAT = 1
DEFAULT_STRATA = ("score_band", "action")


class Sample(Struct, kw_only=True):
    cohort: Scope
    by: list[str]
    population: int
    size: int
    margin: float | None
    """The margin of error of the overall rate, at most, if every review comes back."""
    strata: list[Stratum]
    file: str | None = None
    """None for a plan."""
    due: datetime | None = None
    """A review that reaches the sidecar later may find its decision forgotten."""
    records: list[dict[str, Any]] = []
    """The native records by which the journal learns of the draw."""
    format: int = FORMAT

    def text(self) -> str:
        verb = "Drew" if self.file else "Review"
        margin = f", for a margin of error of {text.number(self.margin)}" if self.margin else ""
        lines = [f"{self.cohort.describe()}. {verb} {self.size:,} of {counted(self.population, 'decision')}{margin}."]
        if self.size == self.population and not self.file:
            lines.append("That is all of them, so a smaller margin needs a longer period.")
        if self.file:
            due = f" before {rfc3339(self.due)}" if self.due else ""
            lines.append(
                f"Have the column `value` of {self.file} filled in, then give it to `sidecar load` or `sidecar replay`"
                f"{due}. Reviewers must not see the table below, the model's output or the routine outcomes."
            )
        rows = ([*one.group.values(), one.population, one.size, one.size / one.population] for one in self.strata)
        table = text.table([*self.by, "decisions", "reviews", "probability"], rows)
        return "\n\n".join([*map(text.paragraph, lines), table])


def plan_sample(
    cohort: Cohort, *, size: int | None = None, margin: float | None = None, by: Sequence[str] = DEFAULT_STRATA
) -> Sample:
    """Share out `size` reviews, or as many as `margin` needs."""
    if (size is None) == (margin is None):
        raise SidecarError("give either --size or --margin")
    strata = make_frame(cohort, by := list(dict.fromkeys(by)))
    if size is not None:
        allocation.allocate(strata, size)
    elif margin is not None:
        allocation.allocate_for_margin(strata, margin)
    return Sample(
        cohort=cohort.scope,
        by=by,
        population=sum(one.population for one in strata),
        size=sum(one.size for one in strata),
        margin=allocation.margin_of(strata),
        strata=strata,
    )


def draw_sample(
    cohort: Cohort,
    *,
    source: str,
    out: Path,
    size: int | None = None,
    margin: float | None = None,
    by: Sequence[str] = DEFAULT_STRATA,
    seed: int = 0,
    context: Sequence[str] = (),
) -> Sample:
    """Write the blind file. The same ledger, as-of and arguments give the same file, and any others a separate draw."""
    sample = plan_sample(cohort, size=size, margin=margin, by=by)
    scope, as_of = cohort.scope, cohort.scope.as_of
    assert as_of is not None  # A ledger that has read nothing has no decision to draw.
    source = _reviewing_source(cohort, source, as_of)
    columns = [_context_column(cohort, name) for name in dict.fromkeys(context)]
    sample.due = first_forgotten(cohort, cohort.ledger.clock or as_of)
    draw = hashlib.blake2b(to_json([scope, source, seed, sample.strata]), digest_size=8).hexdigest()
    times = cohort.one("SELECT min(decision_time), max(decision_time) FROM cohort")
    first, last = (time.replace(tzinfo=UTC) for time in times.values())
    whole = sample.population, sample.size, first, last, as_of
    strata = [
        DrawnStratum(scope.path, scope.target, source, draw, number, one.population, one.size, *whole)
        for number, one in enumerate(sample.strata)
    ]
    rows = cohort.rows(
        """WITH drawn AS (
               SELECT line, stratum FROM frame JOIN cohort USING (line)
               QUALIFY row_number() OVER (PARTITION BY stratum ORDER BY md5($draw || decision_id), line)
                   <= ($sizes::BIGINT[])[stratum + 1])
           SELECT stratum, decision_id, case_id, decision_time, features, attributes FROM drawn JOIN cohort USING (line)
           ORDER BY md5(decision_id || $draw), line""",
        {"draw": draw, "sizes": [one.size for one in sample.strata]},
    )
    blind_file.write(out, rows, strata, columns)
    sample.file, sample.records = str(out), [one.record() for one in strata]
    return sample


def _reviewing_source(cohort: Cohort, name: str, as_of: datetime) -> str:
    """Refuse a source whose reviews would not count as independent evidence, before anybody spends time on them."""
    name, kinds = cohort.rules.source_name(name), (ObservationState.INDEPENDENT, ObservationState.ADJUDICATED)
    sources = {one: source for one, source in cohort.target.sources.items() if source.kind in kinds}
    if name not in sources:
        known = f"use {', '.join(sources)}, or " if sources else ""
        raise SidecarError(
            f"{name} is no independent source of the target {cohort.scope.target}: "
            f'{known}declare it as {{ kind = "independent", windowed = false }}'
        )
    source = cohort.rules.targets[cohort.scope.target].sources[name]
    if source.silence is not None:
        raise SidecarError(
            f"source {name} has `silence`, so decisions that nobody reviews would get a value: remove it"
        )
    ended = cohort.one("SELECT count(*) AS count FROM cohort WHERE window_end < ?", [naive(as_of)])["count"]
    if source.windowed and ended:
        raise SidecarError(
            f"the windows of {counted(ended, 'decision')} have ended, so their reviews would not count: "
            f"give source {name} windowed = false"
        )
    return name


def _context_column(cohort: Cohort, name: str) -> str:
    """The column for an attribute or a feature, named with or without its prefix."""
    if (attribute := name.removeprefix("attributes.")) in cohort.path.attributes:
        return f"attributes.{attribute}"
    feature = name.removeprefix("features.")
    if not cohort.rows("SELECT 1 FROM cohort WHERE list_contains(json_keys(features), ?) LIMIT 1", [feature]):
        raise SidecarError(f"cannot show {name}: it is no attribute of the path, and no decision has such a feature")
    return f"features.{feature}"
