"""A flow's audit as headings, sentences and tables."""

from sidecar.evidence.audit.evidence import describe
from sidecar.evidence.audit.flow.disparity import Step
from sidecar.evidence.audit.flow.run import FlowAudit
from sidecar.evidence.audit.flow.stages import FlowGroup
from sidecar.evidence.audit.matrix import CELLS
from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.tables import Digits, Section, Table, measure_name, notion_section, short, span
from sidecar.evidence.statistics import Estimate
from sidecar.ledger.base import rfc3339


def no_disparity_note(audit: FlowAudit) -> list[str]:
    """A sentence that says why no disparity is among the findings, or nothing if one is."""
    if any(one.kind == "disparity" for one in audit.findings):
        return []
    return ["No stage shows a clear disparity." if audit.disparities else "No groups could be compared."]


def flow_sections(audit: FlowAudit, *, list_findings: bool = True) -> list[Section]:
    as_of = f", as of {rfc3339(audit.scope.as_of)}" if audit.scope.as_of else ""
    notes = [f"{audit.overall.cases:,} cases through {' -> '.join(audit.stages)}, by {', '.join(audit.by)}{as_of}."]
    notes.append(describe(audit.evidence, any(stage.so_far.weighted for stage in audit.overall.stages.values())))
    if list_findings:
        notes += no_disparity_note(audit)
        notes += [f"Finding: {short(one.detail, 600)}" for one in audit.findings]
    notes += [f"Note: {warning}" for warning in audit.warnings]
    sections = [Section("flow", f"Flow {audit.flow}", notes), _disparities(audit)]
    sections += [_stage(audit, stage) for stage in audit.stages]
    for stage, by_attribute in audit.inputs.items():
        for attribute, notion in by_attribute.items():
            sections.append(notion_section("process_fairness", notion))
            sections[-1].title = f"Features logged for {stage}, against {attribute}"
    return [*sections, *_training_sets(audit), _impacts(audit)]


def _name(group: FlowGroup) -> str:
    return (name_of(group.group) or "(everyone)") + (" (small)" if group.small else "")


def _ratio_cell(step: Step) -> str:
    if step.ratio.value is None:
        return "-"
    return f"{step.ratio.value:.2f}" + ("" if step.change == "steady" else f" {step.change}")


def _disparities(audit: FlowAudit) -> Section:
    rows = []
    for one in audit.disparities:
        ratios = [_ratio_cell(step) for step in one.stages]
        rows.append(
            [name_of(one.group), name_of(one.reference), measure_name(one.measure), *ratios, one.stages[-1].ratio]
        )
    note = (
        "A group's rate over the reference's, had the system ended at each stage: 1 is parity. A change is named only "
        "if it is clear after allowing for the number of comparisons, as the intervals do. A dash means too few cases."
    )
    table = Table(["group", "reference", "measure", *audit.stages, "at the end"], rows)
    return Section("disparities", "Where disparities arise", [note], [table])


def _stage(audit: FlowAudit, stage: str) -> Section:
    counts, rates, beside = [], [], []
    for group in (audit.overall, *audit.groups):
        own, so_far = group.stages[stage].own, group.stages[stage].so_far
        cells, unknown = (getattr(own, cell) for cell in CELLS), own.unlabelled_positive + own.unlabelled_negative
        counts.append([_name(group), own.cases, own.positive_rate, *cells, unknown, own.censored_rate.value])
        rates.append([_name(group), so_far.fpr, span(so_far.bounds["fpr"]), so_far.fnr, span(so_far.bounds["fnr"])])
        if routine := group.stages[stage].routine:
            beside.append([_name(group), routine["fpr"], routine["fnr"]])
    tables = [
        Table(["group", "cases reached", "positive rate", *CELLS, "no value", "censored"], counts, "Counts"),
        Table(
            ["group", "false positive rate so far", "bounds", "false negative rate so far", "bounds"], rates, "Rates"
        ),
        Table(
            ["on routine readings", "false positive rate so far", "false negative rate so far"],
            beside,
            "Rates on routine readings",
        ),
    ]
    return Section("stage", f"Stage {stage}", [], tables)


def _training_sets(audit: FlowAudit) -> list[Section]:
    sections = []
    for one in audit.training_sets:
        notes = [f"Its make-up, against the cases that reach {one.live_at or 'the flow'}."]
        rows = [
            [name_of(row.group), row.training.numerator, row.training.value, row.live.value, row.gap, row.mean_label]
            for row in one.groups
        ]
        table = Table(["group", "cases", "share of set", "share of traffic", "gap", "mean label"], rows)
        notes += [f"Not measured. {need}" for need in one.needs]
        sections.append(Section("training", f"Training set {one.site}", notes, [table]))
    return sections


def _impacts(audit: FlowAudit) -> Section:
    notes = ["Each class of impact has its own unit, so classes are never summed. Harm is negative."]
    notes.append("A total is for all the cases that those of known truth stand for.")
    if not audit.overall.impacts:
        notes.append(f"Not measured. Declare flows.{audit.flow}.stakeholders, with a weight for each cell and stage.")
    notes += [f"Affected whatever is decided: {who}. {how}" for who, how in audit.affected_regardless.items()]
    tables = []
    for at, impact in enumerate(audit.overall.impacts):
        found = [(_name(group), group.impacts[at]) for group in (audit.overall, *audit.groups)]
        rows = [
            [name, one.cases, _total(one.total), Estimate(one.per_case, one.low, one.high), span(one.bounds)]
            for name, one in found
        ]
        headers = [f"{impact.stakeholder}: {impact.impact}", "cases of known truth", "total", "per case", "bounds"]
        tables.append(Table(headers, rows, headers[0]))
    return Section("impacts", "Impact", notes, tables)


def _total(total: float) -> str:
    return Digits(f"{total:,.0f}" if abs(total) >= 100 else f"{total:.3g}")
