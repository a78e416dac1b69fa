"""Gathers what the report shows, and writes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.evidence import text
from sidecar.evidence.audit.flow.run import audit_flow
from sidecar.evidence.audit.flow.tables import flow_sections, no_disparity_note
from sidecar.evidence.audit.population import Question
from sidecar.evidence.audit.run import audit
from sidecar.evidence.audit.tables import Highlighted, Section, SmallPrint, audit_sections, short
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.run import judge
from sidecar.evidence.gate.verdict import Verdict
from sidecar.evidence.measures.run import measure
from sidecar.evidence.report import diagrams, plotting
from sidecar.evidence.report.audit_charts import audit_charts, flow_charts
from sidecar.evidence.report.measures import Part, measure_parts, states_part
from sidecar.evidence.report.summary import PLAINLY, headlines, scoreboard
from sidecar.terminal import escaped

_AUDITED = 4
"""Unless told which, a report audits this many of the path's attributes."""
_HEADLINES = 10
_PLAIN = Question(())


@dataclass
class Chapter:
    title: str
    parts: list[Part] = field(default_factory=list)
    diagram: diagrams.Diagram | None = None
    headlines: list[str] = field(default_factory=list)


def write_report(
    cohort: Cohort,
    out: Path,
    *,
    groupings: Sequence[tuple[str, ...]] = (),
    question: Question = _PLAIN,
    flow: str | None = None,
    candidate: str | None = None,
    baseline: str | None = None,
) -> Verdict:
    """Write the page, with an audit for each of `groupings`, and return the gate's verdict."""
    verdict, measures = judge(cohort, candidate, baseline), measure(cohort)
    chapters = [Chapter("The loop", diagram=diagrams.loop(cohort, measures))]
    with plotting.style():
        if cohort.size:
            chapters.append(Chapter("How the labels were observed", [states_part(cohort, measures)]))
            chapters.append(Chapter("Measures", list(measure_parts(cohort, measures))))
        if flow is not None:
            by = tuple(dict.fromkeys(attribute for grouping in groupings for attribute in grouping))
            for chapter in chapters:
                chapter.title += f", at {cohort.scope.path}"
            chapters.insert(0, _flow(cohort, flow, replace(question, by=by, given=None)))
        elif cohort.size:
            chapters += _audits(cohort, groupings, question)
    found = [short(line, 600) for chapter in chapters for line in chapter.headlines]
    page = _templates().get_template("page.html")
    html = page.render(
        cohort=cohort,
        verdict=verdict,
        plainly=PLAINLY,
        chapters=chapters,
        found=found[:_HEADLINES],
        more=found[_HEADLINES:],
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(html, encoding="utf-8")
    except OSError as error:
        raise SidecarError(f"cannot write {out}: {error.strerror}") from None
    return verdict


def _audits(cohort: Cohort, groupings: Sequence[tuple[str, ...]], question: Question) -> Iterator[Chapter]:
    """Yield a chapter for each audit. If one is impossible, that is an error only when the user asked for it."""
    listed = [(name,) for name in cohort.path.attributes if name != question.given]
    for by in groupings or listed[:_AUDITED] or [()]:
        try:
            result = audit(cohort, replace(question, by=by))
        except SidecarError as error:
            if groupings or question.given:
                raise
            lack = f"There is no audit: {error}."
            yield Chapter("Who bears the errors", [Part(Section("none", "", [lack]), [])], headlines=[lack])
            return
        groups, *others = audit_sections(result)
        groups.title = ""
        groups.tables.append(scoreboard(result))
        charts = audit_charts(result)
        parts = [Part(section, charts.get(section.key, [])) for section in (groups, *others)]
        yield Chapter(f"Who bears the errors, by {', '.join(by)}", parts, headlines=list(headlines(result)))
    if not groupings and (rest := [name for (name,) in listed[_AUDITED:]]):
        note = f"Not audited here: {', '.join(rest)}. Choose attributes with --by."
        yield Chapter("Other attributes", [Part(Section("none", "", [note]), [])], headlines=[note])


def _flow(cohort: Cohort, name: str, question: Question) -> Chapter:
    result = audit_flow(cohort, name, question)
    findings = [finding.detail for finding in result.findings]
    # A few findings all fit beside the verdict at the top of the page, so the chapter need not repeat them.
    sections = flow_sections(result, list_findings=len(findings) > _HEADLINES)
    sections[0].title = ""
    charts = flow_charts(result)
    return Chapter(
        f"The flow {name}",
        [Part(section, charts.get(section.key, [])) for section in sections],
        diagrams.flow_graph(cohort.settings.flows[name], result),
        [*no_disparity_note(result), *findings],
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
