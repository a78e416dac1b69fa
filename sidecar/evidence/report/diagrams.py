"""Boxes and arrows: the loop of one path, and the graph of a flow. `templates/diagram.html` draws them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.evidence.audit.flow.run import FlowAudit
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.report.plotting import label
from sidecar.settings.flows import FlowSettings

WIDTH = 900


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    title: str
    lines: tuple[str, ...] = ()
    count: str = ""
    aside: bool = False


class Arrow(NamedTuple):
    svg_path: str
    is_feedback: bool = False


@dataclass
class Diagram:
    caption: str
    height: float
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    width: float = WIDTH


def loop(cohort: Cohort, measures: dict[str, Any]) -> Diagram:
    n = cohort.one(
        """SELECT count(model) AS advised, count(DISTINCT (model, model_version)) FILTER (model IS NOT NULL) AS models,
           count(selected) AS decided, count(policy_digest) AS published, count(*) FILTER (len(actions) > 0) AS acted,
           count(*) FILTER (overridden) AS overridden, count(*) FILTER (has_value) AS valued,
           count(*) FILTER (eligible) AS eligible, count(*) FILTER (has_value AND NOT eligible) AS unfit FROM cohort"""
    )
    states = measures["states"]
    versions = f"from {n['models']:,} model version{'' if n['models'] == 1 else 's'}"
    steps = (
        ("Model", n["advised"], "recommendations", versions),
        ("Policy", n["decided"], "decisions", f"{n['published']:,} with a known policy"),
        ("People", n["acted"], "with a logged action", f"{n['overridden']:,} overridden"),
        ("Outcomes", n["valued"], "labels with a value", f"{states['independent']:,} independent"),
    )
    caption = f"How {cohort.size:,} decisions became training data. The dashed arrow closes the loop."
    diagram = Diagram(caption, 262)
    for at, (title, count, *lines) in enumerate(steps):
        diagram.boxes.append(Box(2 + 232 * at, 2, 200, 104, title, tuple(lines), f"{count:,}"))
        if at:
            diagram.arrows.append(Arrow(f"M{232 * at - 30} 54 h30"))
    reasons = {"immature": "immature", "censored": "censored", "unknown": "with a gap", "unobserved": "unobserved"}
    lost = tuple(f"{states[state]:,} {word}" for state, word in reasons.items())
    diagram.boxes += [
        Box(
            234,
            150,
            200,
            110,
            "Training",
            ("eligible labels", f"{n['unfit']:,} others unfit to use"),
            f"{n['eligible']:,}",
        ),
        Box(698, 150, 200, 110, "Without a value", lost, aside=True),
    ]
    diagram.arrows += [
        Arrow("M820 106 v42"),
        Arrow("M750 106 v22 H566 V205 H436"),
        Arrow("M234 205 H102 V108", is_feedback=True),
    ]
    return diagram


def flow_graph(flow: FlowSettings, audit: FlowAudit) -> Diagram:
    """Channels run down the middle, each with the site it makes. Sites that no channel makes stand to the left."""
    diagram = Diagram("The declared flow, with its cases. A dashed arrow is feedback into a training set.", 0)
    made = {channel.output for channel in flow.channels.values()}
    places: dict[str, Box] = {}
    y, previous = 2.0, None
    for name in flow.ordered():
        channel = flow.channels[name]
        sources = [site for site in dict.fromkeys(channel.inputs) if site not in made and site not in places]
        own = audit.overall.stages[name].own if name in audit.stages else None
        counts = f"{own.cases:,} cases, {own.positive_rate.numerator:,} positive" if own else "not in the ledger"
        box = Box(
            380, y, 330, 70, f"{label(name, 24)} ({channel.kind})", (counts, f"makes {label(channel.output, 30)}")
        )
        for at, site in enumerate(sources):
            places[site] = _site(flow, site, y + 10 + 60 * at)
            diagram.boxes.append(places[site])
        for site in channel.inputs:
            start = places[site]
            if start.aside:
                diagram.arrows.append(Arrow(f"M290 {start.y + 25} C340 {start.y + 25} 330 {y + 35} 378 {y + 35}"))
            elif start is previous:
                diagram.arrows.append(Arrow(f"M545 {start.y + 70} V{y - 2}"))
            else:
                reach = min(WIDTH, 730 + (y - start.y) / 3)
                diagram.arrows.append(
                    Arrow(f"M710 {start.y + 45} C{reach} {start.y + 45} {reach} {y + 25} 712 {y + 25}")
                )
        diagram.boxes.append(box)
        places[channel.output] = previous = box
        y += max(96, 60 * len(sources) + 20)
    for site in (site for site in flow.sites if site not in places):
        places[site] = _site(flow, site, y)
        diagram.boxes.append(places[site])
        y += 76
    for edge in flow.feedback:
        start, end = places[edge.source], places[edge.to]
        diagram.arrows.append(
            Arrow(f"M{start.x} {start.y + start.height - 12} H25 V{end.y + 25} H{end.x - 2}", is_feedback=True)
        )
    diagram.height = y - 16
    return diagram


def _site(flow: FlowSettings, name: str, y: float) -> Box:
    site = flow.sites[name]
    nature = "training set" if site.training else label(site.holds or "information")
    return Box(60, y, 230, 50, label(name, 22), (nature,), aside=True)
