"""An audit as headings, sentences and tables, which the terminal and the report both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sidecar.evidence import text
from sidecar.evidence.audit.evidence import describe
from sidecar.evidence.audit.long_run import LongRun
from sidecar.evidence.audit.matrix import CELLS, Bounds
from sidecar.evidence.audit.notions import Gap, Notion
from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.rounding import places, rounded
from sidecar.evidence.audit.run import Audit
from sidecar.evidence.statistics import Estimate, Ratio
from sidecar.terminal import escaped


class Digits(str):
    """A cell with figures that have already been formatted. It is aligned like a number."""


class Highlighted(str):
    """A cell that the report draws attention to."""


class SmallPrint(str):
    """A note that the report sets in small type."""


ROWS = 40
"""The most rows that a table shows."""
SHORT_TABLE = 16
_CHARACTERS = 60

MEASURE_NAMES = {
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "tpr": "true positive rate",
    "ppv": "right when positive",
    "npv": "right when negative",
    "auc": "AUC",
}
VERDICTS = {
    "gap": Highlighted("GAP"),
    "gap_among_labelled": "gap among labelled",
    "cannot_tell": "cannot tell",
    "no_clear_gap": "no clear gap",
    "too_few": "too few",
}
"""How each verdict is shown, from the most severe to the least."""
HOW_TO_READ = SmallPrint(
    "Intervals are 95%, each on its own: among many comparisons, some show a gap by chance. Bounds let a mature "
    "label be 0 or 1 if it has no value and no drawn label stands for it. 'Gap among labelled' means that those labels "
    "could close the gap, and 'cannot tell' that they could hide one. The notions contradict one another, so there is "
    "no single score."
)


@dataclass
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = "The figures"
    """What the report calls the table while it is folded away."""

    def shown(self) -> tuple[list[str], list[list[object]]]:
        """The first rows, less any column that is empty in all of them, with long text cut short."""
        used = self._used()
        return [self.headers[at] for at in used], [[_cut(row[at]) for at in used] for row in self.rows[:ROWS]]

    def figure_columns(self) -> list[bool]:
        return [
            any(type(row[at]) not in (str, Highlighted, type(None)) for row in self.rows[:ROWS]) for at in self._used()
        ]

    def _used(self) -> list[int]:
        return [at for at in range(len(self.headers)) if any(row[at] != "" for row in self.rows[:ROWS])]

    def left_out(self) -> str:
        return f"{len(self.rows) - ROWS:,} more rows are in the output of --json." if len(self.rows) > ROWS else ""


@dataclass
class Section:
    key: str
    title: str
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


def short(words: str, length: int = _CHARACTERS) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    return words if len(words) <= length else f"{words[: length - 9]}…{words[-8:]}"


def _cut(cell: object) -> object:
    if isinstance(cell, Ratio | Estimate):
        return rounded(cell)
    return short(cell) if isinstance(cell, str) else cell


def measure_name(measure: str) -> str:
    return MEASURE_NAMES.get(measure, measure.replace("_", " "))


def span(bounds: Bounds | None) -> str:
    """Bounds as a cell. It is empty when no label is missing, since they then add nothing."""
    return Digits(_between(bounds)) if bounds and bounds.high - bounds.low > 1e-12 else ""


def _between(bounds: Bounds) -> str:
    count = places(Estimate(bounds.low, bounds.low, bounds.high))
    return f"{bounds.low:z,.{count}f} to {bounds.high:z,.{count}f}"


def as_text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append("\n".join([f"== {escaped(section.title)}", *map(text.paragraph, section.notes)]))
        blocks += [f"{text.table(*one.shown())}\n{one.left_out()}".rstrip() for one in section.tables if one.rows]
    return "\n\n".join(blocks)


def audit_sections(audit: Audit) -> list[Section]:
    notions = [notion_section(name, one) for name, one in audit.notions.items()]
    return [_groups(audit), *notions, _long_run(audit.long_run)]


def _groups(audit: Audit) -> Section:
    notes = [
        f"{audit.scope.describe()}. The {audit.stage} is judged: {', '.join(audit.positive_actions)} predicts 1, and "
        f"{audit.favourable_value} is good for the subject. "
        + describe(audit.evidence, any(one.weighted for one in audit.groups))
        + (f" The reference is {short(name_of(audit.reference))}." if audit.reference else ""),
        *(f"Note: {warning}" for warning in audit.warnings),
        HOW_TO_READ,
    ]
    counts, rates = [], []
    for one in audit.groups:
        name, small = name_of(one.group), "small" if one.small else ""
        cells = [getattr(one, cell) for cell in CELLS]
        missing = one.censored_rate.value, one.unlabelled_rate.value
        counts.append([name, small, one.decisions, one.cases, one.labelled, *cells, *missing])
        errors = one.fpr, span(one.bounds["fpr"]), one.fnr, span(one.bounds["fnr"])
        rates.append([name, small, one.positive_rate, *errors])
    tables = [
        Table(["group", "size", "decisions", "cases", "labelled", *CELLS, "censored", "no value"], counts, "Counts"),
        Table(
            ["group", "size", "positive rate", "false positive rate", "bounds", "false negative rate", "bounds"],
            rates,
            "Rates",
        ),
    ]
    if beside := [(one, one.routine) for one in audit.groups if one.routine]:
        rows = [
            [name_of(one.group), measure_name(rate), getattr(one, rate), getattr(routine, rate)]
            for one, routine in beside
            for rate in ("outcome_rate", "fpr", "fnr")
        ]
        headers = ["group", "measure", "on independent evidence", "on routine readings"]
        tables.append(Table(headers, rows, "Independent evidence beside routine readings"))
    return Section("groups", f"Groups by {', '.join(audit.by)}", notes, tables)


def notion_section(name: str, notion: Notion) -> Section:
    lack = "Not measured in full." if notion.gaps or "unresolved_paths" in notion.details else "Not measured."
    notes = [notion.compares, *_details(notion), *([" ".join([lack, *notion.needs])] if notion.needs else [])]
    notes.append(SmallPrint(f"Cannot show: {notion.cannot_show[0].lower()}{notion.cannot_show[1:]}"))
    within = {"calibration": "score band", "process_fairness": "feature", "causal_fairness": "variant"}
    against = {"process_fairness": "chance", "causal_fairness": "no change"}.get(name, "reference")
    headers = ["measure", "group", within.get(name, "stratum"), "figure", against, "gap", "bounds", "verdict"]
    gaps = notion.gaps
    if len(gaps) > SHORT_TABLE and (few := sum(gap.verdict == "too_few" for gap in gaps)):
        notes.insert(-1, f"{few:,} comparisons have too few cases, and are only in the output of --json.")
        gaps = [gap for gap in gaps if gap.verdict != "too_few"]
    if len(gaps) > ROWS:  # What is cut off must not be what matters.
        gaps = sorted(gaps, key=lambda gap: list(VERDICTS).index(gap.verdict))
    rows = [_row(gap, "all, pooled" if name == "conditional_parity" else "") for gap in gaps]
    return Section(name, name.replace("_", " ").capitalize(), notes, [Table(headers, rows)])


def _row(gap: Gap, everywhere: str) -> list[object]:
    names = measure_name(gap.measure), name_of(gap.group), gap.within or everywhere
    figures = [Digits(rounded(one, interval=False)) for one in (gap.figure, gap.reference)]
    return [*names, *figures, gap.gap, span(gap.bounds), VERDICTS[gap.verdict]]


def _details(notion: Notion) -> Iterator[str]:
    details = notion.details

    def listed(names: list[str]) -> str:
        return ", ".join(map(short, names[:ROWS])) + (", …" if len(names) > ROWS else "") or "none"

    if "given" in details:
        yield f"The strata are the {details['strata']:,} values of {details['given']}."
    if "across_groups" in details:
        across, within = (rounded(details[pairs]) for pairs in ("across_groups", "within_groups"))
        yield (
            f"Among {details['sampled']:,} cases: {across} of pairs across groups, and {within} within one. A group's "
            "figure is over the pairs it is in, and the reference's over the pairs inside it."
        )
    if "proxies" in details:
        yield f"Protected features logged: {listed(details['protected'])}. Proxies: {listed(details['proxies'])}."
    if details.get("not_examined"):
        yield f"{details['not_examined']:,} of the rarest features were not examined."
    if "unresolved_paths" in details:
        paths = [" -> ".join(map(short, path)) for path in details["unresolved_paths"][:ROWS]]
        yield f"Paths that pass no resolving variable: {'; '.join(paths) or 'none'}."
    if details.get("inputs_not_in_graph"):
        yield f"Logged features that the graph leaves out: {listed(details['inputs_not_in_graph'])}."


def _long_run(run: LongRun) -> Section:
    notes = [run.caveat, *(f"Not projected. {need}" for need in run.needs)]
    if run.rules:
        notes.append(
            f"Each group's share of good outcomes, with acceptance capped at {run.capacity:.3f} and an entry cost of "
            f"{run.entry_cost:g}. The benchmark rule accepts every group at the same rate."
        )
    rows = [
        [name_of(one.group), one.share, one.good, span(one.bounds), *(rule.ends[at] for rule in run.rules.values())]
        for at, one in enumerate(run.groups)
    ]
    headers = ["group", "share", "good now", "bounds", *(f"ends under {measure_name(rule)}" for rule in run.rules)]
    return Section("long_run", "The long run", notes, [Table(headers, rows)])
