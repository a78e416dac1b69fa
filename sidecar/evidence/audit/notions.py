"""What each notion of fairness compares and cannot show, and the shape of its answer."""

from typing import Any, Literal

from msgspec import Struct

from sidecar.evidence.audit.matrix import Bounds
from sidecar.evidence.audit.population import Key, Population
from sidecar.evidence.statistics import Estimate, Ratio, difference

Verdict = Literal["gap", "gap_among_labelled", "no_clear_gap", "cannot_tell", "too_few"]

_WIDE = 0.2
"""If missing labels make the bounds of a gap wider than this, finding no gap among the rest proves nothing."""

MEANINGS = {
    "statistical_parity": ("The mean score.", "Whether the groups really differ in what the score predicts."),
    "benchmark_test": ("The share of choices that are positive.", "Whether any of those choices was right."),
    "conditional_parity": (
        "The mean score and the positive rate, among cases in a similar situation.",
        "Unfairness in how cases came to be in that situation, or in what the strata leave out.",
    ),
    "equalized_odds": (
        "The false positive and false negative rates.",
        "Bias in the labels themselves. Where base rates differ, it rules out predictive parity.",
    ),
    "predictive_parity": (
        "How often a positive choice, and a negative one, proves right (the outcome test).",
        "How the marginal case is treated: equal thresholds can give unequal averages, and the reverse.",
    ),
    "accuracy": ("The share of choices that prove right.", "Which kind of error a group suffers."),
    "calibration": (
        "The outcome rate in each score band.",
        "Whether the score is equally informative: one that ignores what is known of a group can still be calibrated.",
    ),
    "threshold_fairness": (
        "The logged threshold, and the effective one: the score that would give as many positive choices as were made.",
        "Whether a score means the same in each group.",
    ),
    "individual_fairness": (
        "The share of near pairs whose scores differ by more than their distance.",
        "Whether the declared distance is itself fair, or how groups far apart are treated.",
    ),
    "process_fairness": (
        "Which logged features are protected, and how well each tells a group from the reference (AUC; 0.5 is chance).",
        "Whether the model uses a logged feature, or whether several reveal together what none does alone.",
    ),
    "causal_fairness": (
        "Causal paths from the attribute to the logged features, and the change in score on a twin.",
        "Whether the declared graph and the twins are true to the world: logs cannot check that.",
    ),
}


class Gap(Struct, kw_only=True):
    measure: str
    group: Key
    within: str | None = None
    """The stratum, score band or feature."""
    figure: Ratio | Estimate
    reference: Ratio | Estimate
    gap: Estimate
    bounds: Bounds | None = None
    verdict: Verdict


class Notion(Struct):
    compares: str
    cannot_show: str
    needs: list[str]
    """What to log or declare, for whatever could not be measured."""
    gaps: list[Gap]
    details: dict[str, Any]


def notion(name: str, gaps: list[Gap] | None = None, *needs: str, **details: Any) -> Notion:
    return Notion(*MEANINGS[name], list(needs), gaps or [], details)


def compare(
    population: Population,
    g: int,
    measure: str,
    figures: tuple[Ratio | Estimate, Ratio | Estimate],
    limits: tuple[Bounds | None, Bounds | None] = (None, None),
    within: str | None = None,
) -> Gap:
    """Compare group `g` with the reference. `figures` and `limits` each hold the group's, then the reference's."""
    gap = difference(*figures)
    ours, theirs = limits
    bounds = Bounds(ours.low - theirs.high, ours.high - theirs.low) if ours and theirs else None
    room = bounds.high - bounds.low if bounds else 0
    verdict: Verdict
    if population.small[g] or population.small[population.reference]:
        verdict = "too_few"
    elif gap.low is None or gap.high is None:
        verdict = "cannot_tell" if room > _WIDE else "too_few"
    elif gap.low > 1e-9 or gap.high < -1e-9:
        verdict = "gap_among_labelled" if bounds and bounds.low <= 0 <= bounds.high else "gap"
    else:
        verdict = "cannot_tell" if room > _WIDE else "no_clear_gap"
    return Gap(
        measure=measure,
        group=population.keys[g],
        within=within,
        figure=figures[0],
        reference=figures[1],
        gap=gap,
        bounds=bounds,
        verdict=verdict,
    )


def needs_choice(population: Population) -> str:
    field = {"recommendation": "`recommended` on recommendations", "decision": "decision records"}
    return f"Log {field.get(population.question.stage, 'decision or action records')}."


NEEDS_SCORE = "Log `score` on recommendations."
NEEDS_FEATURES = "Log `features` on recommendations."
NEEDS_LABELS = "Log outcomes, and wait for their windows to close: no label here has a value that can be used."
