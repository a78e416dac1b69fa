"""Gathers what the report shows, and writes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.evidence import text
from sidecar.evidence.audit.flow.run import audit_flow
from sidecar.evidence.audit.flow.tables import flow_sections
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import Question
from sidecar.evidence.audit.run import audit
from sidecar.evidence.audit.tables import VERDICTS, Highlighted, Section, SmallPrint, audit_sections
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.errors import NotApplicable
from sidecar.evidence.gate.run import judge
from sidecar.evidence.gate.verdict import Verdict
from sidecar.evidence.measures.run import measure
from sidecar.evidence.report import diagrams, plotting, summary
from sidecar.evidence.report.audit_charts import audit_charts, flow_charts
from sidecar.evidence.report.banner import banners
from sidecar.evidence.report.measures import Part, measure_parts
from sidecar.evidence.report.summary import Finding
from sidecar.terminal import counted, escaped

_AUDITED = 4
"""Unless told which, a report audits this many of the path's attributes."""
_PLAIN = Question(())


@dataclass
class Chapter:
    title: str
    parts: list[Part] = field(default_factory=list)
    diagram: diagrams.Diagram | None = None
    findings: list[Finding] = field(default_factory=list)
    """The most important stand at the top of the page, and the others at the top of the chapter."""


def write_report(
    cohort: Cohort,
    out: Path,
    *,
    groupings: Sequence[tuple[str, ...]] = (),
    question: Question = _PLAIN,
    flow: str | None = None,
    candidate: str | None = None,
    baseline: str | None = None,
    among_several: bool = False,
) -> Verdict:
    """Write the page, with an audit for each of `groupings`, and return the gate's verdict.

    `among_several` cohorts, an audit that was asked for may be meant for the others, so the page does without it.
    """
    verdict = judge(cohort, candidate, baseline, "independent" if question.evidence == "independent" else "all")
    measures = measure(cohort)
    chapters = [Chapter("The loop", diagram=diagrams.loop(cohort, measures))]
    with plotting.style():
        if cohort.size:
            found = list(summary.of_measures(cohort, measures))
            chapters.append(Chapter("Measures", list(measure_parts(cohort, measures)), findings=found))
        if flow is not None:
            by = tuple(dict.fromkeys(attribute for grouping in groupings for attribute in grouping))
            for chapter in chapters:
                chapter.title += f", at {cohort.scope.path}"
            chapters.insert(0, _flow(cohort, flow, replace(question, by=by, given=None)))
        elif cohort.size:
            chapters += _audits(cohort, groupings, question, among_several)
    findings = sorted((one for chapter in chapters for one in chapter.findings), key=lambda one: one.rank)
    page = _templates().get_template("page.html")
    html = page.render(
        cohort=cohort,
        verdict=verdict,
        banners=banners(cohort, verdict, candidate, baseline),
        chapters=chapters,
        leading=findings[: summary.MOST],
        more=len(findings[summary.MOST :]),
    )
    _write(out, html)
    return verdict


class Listed(NamedTuple):
    """A cohort's report, or why it has none."""

    path: str
    target: str
    file: Path
    verdict: Verdict | None
    error: str | None


def write_contents(pages: Sequence[Listed], out: Path) -> None:
    """Write a page that leads to these reports, which must be in the same folder."""
    _write(out, _templates().get_template("contents.html").render(pages=pages))


def _write(out: Path, html: str) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(html, encoding="utf-8")
    except OSError as error:
        raise SidecarError(f"cannot write {out}: {error.strerror}") from None


def _audits(
    cohort: Cohort, groupings: Sequence[tuple[str, ...]], question: Question, among_several: bool
) -> Iterator[Chapter]:
    """Yield a chapter for each audit. If one is impossible, that is an error only when the user asked for it."""
    listed = [(name,) for name in cohort.path.attributes if name != question.given]
    for by in groupings or listed[:_AUDITED] or [()]:
        try:
            result = audit(cohort, replace(question, by=by))
        except SidecarError as error:
            if (groupings or question.given) and not (among_several and isinstance(error, NotApplicable)):
                raise
            yield Chapter("Who bears the errors", [Part(Section("none", "", [f"There is no audit: {error}."]), [])])
            if groupings:
                continue
            return
        groups, *others = audit_sections(result)
        groups.title = ""
        charts = audit_charts(result)
        parts = [Part(groups, charts.get(groups.key, []))]
        parts += [Part(one, charts.get(one.key, []), _status(result.notions.get(one.key))) for one in others]
        yield Chapter(f"Who bears the errors, by {', '.join(by)}", parts, findings=list(summary.of_audit(result)))
    if not groupings and (rest := [name for (name,) in listed[_AUDITED:]]):
        note = f"Not audited here: {', '.join(rest)}. Choose attributes with --by."
        yield Chapter("Other attributes", [Part(Section("none", "", [note]), [])])


def _status(notion: Notion | None) -> str:
    """What shows of a notion while it is folded away: the gravest verdict among its comparisons."""
    if notion is None:
        return ""
    for kind, words in (("protected", "a protected feature is logged"), ("unresolved_paths", "an unresolved path")):
        if notion.details.get(kind):
            return Highlighted(words)
    if not (verdicts := [gap.verdict for gap in notion.gaps]):
        return "not measured" if notion.needs else "nothing to compare"
    gravest = min(verdicts, key=list(VERDICTS).index)
    words = f"{VERDICTS[gravest].lower()}, in {verdicts.count(gravest):,} of {counted(len(verdicts), 'comparison')}"
    return Highlighted(words) if gravest == "gap" else words


def _flow(cohort: Cohort, name: str, question: Question) -> Chapter:
    result = audit_flow(cohort, name, question)
    sections, charts = flow_sections(result, list_findings=False), flow_charts(result)
    sections[0].title = ""
    return Chapter(
        f"The flow {name}",
        [Part(one, charts.get(one.key, []), None if one.key in ("flow", "disparities") else "") for one in sections],
        diagrams.flow_graph(cohort.settings.flows[name], result),
        list(summary.of_flow(result)),
    )


def _shown(value: object) -> object:
    """Spell out characters that would hide or reorder text. Jinja escapes the result for HTML afterwards."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return escaped(value)
    return value


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("sidecar.evidence.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = text.number
    templates.tests["highlighted"] = lambda cell: isinstance(cell, Highlighted)
    templates.tests["small_print"] = lambda note: isinstance(note, SmallPrint)
    return templates
