"""Says in sentences what the figures of a flow show."""

from collections.abc import Iterator
from itertools import pairwise

from sidecar.evidence.audit.flow.disparity import Disparity, Span
from sidecar.evidence.audit.flow.stages import FlowGroup
from sidecar.evidence.audit.flow.structure import Finding
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.statistics import difference
from sidecar.settings.flows import FlowSettings

RATE_NAMES = {"positive_rate": "positive rate", "fpr": "false positive rate", "tpr": "true positive rate"}


def of_disparities(disparities: list[Disparity]) -> Iterator[Finding]:
    """A finding for each disparity. An intersection is left out if one of its attributes has the same disparity."""
    found = [one for one in disparities if one.grows_most_at or _ends_unequal(one)]
    reported = {(one.measure, *one.group) for one in found if len(one.group) == 1}
    for one in found:
        if len(one.group) > 1 and any((one.measure, attribute) in reported for attribute in one.group):
            continue
        step = next((step for step in one.stages if step.stage == one.grows_most_at), one.stages[-1])
        where = "grows most at" if one.grows_most_at else "builds up, at no one stage, as far as"
        others = [s.stage for s in one.stages if s.change in ("grows", "reverses") and s is not step]
        yield Finding(
            "disparity",
            one.grows_most_at,
            f"The disparity in {RATE_NAMES[one.measure]} {where} {step.stage}: after it, the rate for "
            f"{name_of(one.group)} is {rounded(step.ratio)} times that for {name_of(one.reference)}."
            + (f" It also grows at {', '.join(others)}." if others else "")
            + _allowing_for(step.bounds),
        )


def _allowing_for(bounds: Span | None) -> str:
    if bounds is None:
        return ""
    high = "upward" if bounds.high is None else f"to {bounds.high:.2f}"
    return f" Cases of unknown truth could put it anywhere from {bounds.low:.2f} {high}."


def _ends_unequal(disparity: Disparity) -> bool:
    ratio = disparity.stages[-1].ratio
    return ratio.low is not None and ratio.high is not None and not ratio.low <= 1 <= ratio.high


def of_last_stage(flow: FlowSettings, disparities: list[Disparity], groups: list[FlowGroup]) -> Iterator[Finding]:
    """Where false positives fall unequally, what the last stage does about them."""
    by_key = {tuple(group.group.items()): group for group in groups}
    for earlier, last in list(pairwise(flow.stages()))[-1:]:
        for one in disparities:
            if one.measure != "fpr" or not one.grows_most_at or len(one.group) > 1:
                continue
            pair = [by_key[tuple(key.items())] for key in (one.group, one.reference)]
            group, other = sorted(pair, key=lambda side: -(side.stages[earlier].so_far.fpr.value or 0))
            before, after = group.stages[earlier].so_far, group.stages[last].so_far
            unequal = (difference(before.fpr, other.stages[earlier].so_far.fpr).low or 0) > 0
            if unequal and (difference(before.fpr, after.fpr).low or 0) > 0:
                ours, theirs = (
                    rounded(side.stages[earlier].so_far.fpr, percent=True, interval=False) for side in (group, other)
                )
                had, has = before.weighted or before, after.weighted or after
                about = "an estimated " if before.weighted else ""
                yield Finding(
                    "false_positives",
                    last,
                    f"After {earlier}, false positives fall on {name_of(group.group)}: {ours} of its "
                    f"negative cases, against {theirs} for {name_of(other.group)}. "
                    f"{last} reduces them from {about}{had.fp:,.0f} to {has.fp:,.0f}, while its true positives go "
                    f"from {had.tp:,.0f} to {has.tp:,.0f}.",
                )


def of_inputs(channel: str, attribute: str, process: Notion) -> Iterator[Finding]:
    for name in process.details.get("protected", []):
        yield Finding(
            "protected_feature", channel, f"The features logged for {channel} include {name}, which is protected."
        )
    for gap in process.gaps:
        if gap.within in process.details["proxies"]:
            proxy = f"{gap.within}, a proxy for {attribute} (AUC {gap.figure.value:.2f})"
            yield Finding("proxy_feature", channel, f"The features logged for {channel} include {proxy}.")
