"""The charts of an audit, by the key of the section that each belongs to."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sidecar.evidence.audit.flow.run import FlowAudit
from sidecar.evidence.audit.groups import Group
from sidecar.evidence.audit.long_run import GRID, LongRun
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.run import Audit
from sidecar.evidence.audit.tables import measure_name
from sidecar.evidence.report.plotting import Chart, dots, finish, label, legend, panels, series
from sidecar.evidence.statistics import Estimate, Ratio

_ROWS = 12
_LINES = 6
_BASINS = (
    ("both fall to 0", "#8f8f8f", ""),
    ("only {0} rises", "#cfe6dc", "..."),
    ("only {1} rises", "#f6d7b0", "///"),
    ("both rise to 1", "#ffffff", ""),
)


def audit_charts(audit: Audit) -> dict[str, list[Chart]]:
    charts = {"groups": [_rates(audit.groups)]} if audit.groups else {}
    if audit.reference and any(gap.verdict != "too_few" for gap in audit.notions["calibration"].gaps):
        charts["calibration"] = [_calibration(audit.notions["calibration"], name_of(audit.reference))]
    if features := audit.notions["process_fairness"].gaps[:_ROWS]:
        figure, (axes,) = panels(1, 0.27 * len(features) + 0.1, left=2.2, right=0.4)
        dots(axes, "AUC", [label(str(gap.within)) for gap in features], [gap.figure for gap in features])
        charts["process_fairness"] = [finish(figure, "How well each logged feature reveals the group. 50% is chance.")]
    if audit.long_run.rules:
        charts["long_run"] = [_long_run(audit.long_run)]
    return charts


def _rates(groups: list[Group]) -> Chart:
    shown = groups[:_ROWS]
    figure, axes = panels(4, 0.3 * len(shown) + 0.1, left=2.1, right=0.3, gap=0.45)
    names = [label(name_of(one.group), 19) + (" (small)" if one.small else "") for one in shown]
    titles = {"positive_rate": "Positive choices", "fpr": "False positive rate", "fnr": "False negative rate"}
    for at, (rate, title) in enumerate((titles | {"censored_rate": "Censored"}).items()):
        figures, bounds = [getattr(one, rate) for one in shown], [one.bounds.get(rate) for one in shown]
        dots(axes[at], title, None if at else names, figures, bounds)
    caption = "A line is a 95% interval. A pale bar is what the rate could be, given cases that no label stands for."
    return finish(figure, caption + (f" These are the {_ROWS} largest groups." if len(groups) > _ROWS else ""))


def _lines(axes: Axes, places: Sequence[str], lines: list[list[Ratio | Estimate | None]]) -> list[object]:
    """Draw a line with intervals for each group. Each is shifted sideways a little, so that they do not overlap."""
    handles: list[object] = []
    for at, figures in enumerate(lines):
        across = np.arange(len(places)) + 0.04 * (at - (len(lines) - 1) / 2)
        values, lows, highs = (
            np.array([one and getattr(one, part) for one in figures], dtype=float) for part in ("value", "low", "high")
        )
        handles += axes.plot(across, values, **series(at))
        axes.vlines(across, lows, highs, colors=series(at)["color"], linewidth=0.9)
    every = math.ceil(len(places) / 8)
    axes.set_xticks(range(0, len(places), every), [label(place, 16) for place in places[::every]])
    axes.set_xlim(-0.4, len(places) - 0.6)
    axes.grid(axis="y")
    return handles


def _calibration(notion: Notion, reference: str) -> Chart:
    lines: dict[str, dict[str | None, Ratio | Estimate]] = {reference: {}}
    for gap in (gap for gap in notion.gaps if gap.verdict != "too_few"):
        lines[reference][gap.within] = gap.reference
        lines.setdefault(name_of(gap.group), {})[gap.within] = gap.figure
    names, bands = list(lines)[:_LINES], notion.details["bands"]
    figure, (axes,) = panels(1, 1.7, bottom=0.6 if len(names) <= 3 else 0.8)
    handles = _lines(axes, bands, [[lines[name].get(band) for band in bands] for name in names])
    axes.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1), title="Outcome rate by score band")
    legend(figure, handles, [label(name) for name in names], 3)
    return finish(figure, "Where the lines part, the same score means different things. Labels with a value only.")


def _long_run(run: LongRun) -> Chart:
    names = [label(name_of(one.group), 20) for one in run.groups]
    sides = names[0], names[1] if len(names) == 2 else "the rest"
    rest = sum(one.share * one.good for one in run.groups[1:]) / (1 - run.groups[0].share)
    figure, axes = panels(4, 1.65, left=0.55, bottom=0.7 + 0.2 * math.ceil(len(names) / 4), gap=0.55)
    centres, lines = np.linspace(0, 1, GRID), []
    for at, (rule, projection) in enumerate(run.rules.items()):
        course, basins = axes[2 * at], axes[2 * at + 1]
        lines = [
            course.plot(run.times, values, markevery=8, clip_on=False, **series(line))[0]
            for line, values in enumerate(projection.course)
        ]
        course.set(title=measure_name(rule).capitalize(), ylim=(0, 1), yticks=(0, 1), xticks=(), xlabel="time")
        course.set_ylabel("good outcomes", labelpad=-6)
        codes = np.array([list(map(int, row)) for row in projection.basins])
        for code in np.unique(codes):
            _, colour, hatch = _BASINS[code]
            basins.contourf(centres, centres, codes == code, [0.5, 1.5], colors=[colour], hatches=[hatch or None])
        if codes.min() == codes.max():
            words = _BASINS[codes.min()][0].format(*sides)
            basins.text(0.5, 0.92, f"{words}\nfrom any start", ha="center", va="top", backgroundcolor="white")
        basins.plot(run.groups[0].good, rest, "*", color="black", markeredgecolor="white", ms=14, clip_on=False)
        basins.set(title="Its basins", xlim=(0, 1), ylim=(0, 1), xticks=(0, 1), yticks=(0, 1))
        basins.set_xlabel(sides[0], labelpad=-6)
        basins.set_ylabel(sides[1], labelpad=-6)
        basins.spines[:].set_visible(True)
    keys = [Patch(facecolor=colour, hatch=hatch, edgecolor="#444444") for _, colour, hatch in _BASINS]
    legend(figure, [*lines, *keys], [*names, *(words.format(*sides) for words, _, _ in _BASINS)])
    return finish(figure, "A model, not a forecast. The basins show where each start leads; the star is this cohort.")


def flow_charts(audit: FlowAudit) -> dict[str, list[Chart]]:
    charts = []
    for attribute in audit.by:
        groups = [one for one in audit.groups if list(one.group) == [attribute] and not one.small][:_LINES]
        if not groups:
            continue
        figure, axes = panels(2, 1.8, left=0.9, bottom=1.1 if len(groups) <= 3 else 1.3, gap=0.7)
        for panel, rate in zip(axes, ("positive_rate", "fpr"), strict=True):
            figures = [[getattr(one.stages[stage].so_far, rate) for stage in audit.stages] for one in groups]
            handles = _lines(panel, audit.stages, figures)
            panel.set(title=f"{measure_name(rate).capitalize()} so far", ylim=(0, None))
            panel.tick_params(axis="x", labelrotation=20)
        legend(figure, handles, [label(name_of(one.group)) for one in groups], 3)
        charts.append(finish(figure, f"By {attribute}: each group's rate had the system ended at that stage."))
    return {"disparities": charts}
