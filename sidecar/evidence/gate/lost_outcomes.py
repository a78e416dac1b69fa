"""The gate's check that labels can be traced, and that each source's outcomes reached them."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.chance import USUAL, too_few
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, out_of, some
from sidecar.evidence.measures.traceability import list_outcomes
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.rules.values import read_value
from sidecar.settings.inputs import InputSettings
from sidecar.terminal import counted

_MOST_VALUES = 1000


def action_path_incomplete(training: TrainingSet) -> Finding:
    cohort, least = training.cohort, training.limits.min_traceable
    labels = cohort.ratios({"traceable": "traceable"}, source="judged")[0]["traceable"]
    outcomes = list_outcomes(cohort)
    sources = _by_source(training)
    figures = {"traceable": labels, "policy_traceability": outcomes, "sources": sources[:MOST_FIGURES]}
    detail = f"{out_of(labels.numerator, labels.denominator, 'labels')} are traceable."
    faults = [_say(row) for row in sources if row["traced"] / row["outcomes"] < least]
    faults = faults or _lost_values(training, [row["source"] for row in sources])
    if labels.value >= least and not faults:
        if lost := [_say(row) for row in sources if row["traced"] < row["outcomes"]]:
            return Finding("pass", f"{detail} Few outcomes were lost: {some(lost)}.", figures)
        return Finding("pass", f"{detail} No outcome was lost.", figures)
    if faults:
        detail += f" Outcomes were lost: {some(faults)}."
    detail += f" min_traceable is {least:g}."
    gaps = cohort.rows(
        "SELECT gap, count(*) AS n FROM (SELECT unnest(gaps) AS gap FROM judged) GROUP BY gap ORDER BY n DESC, gap"
    )
    if gaps:
        detail += " Gaps: " + some([f"{row['gap']} {row['n']:,}" for row in gaps]) + "."
    return Finding("block", detail + " Run `sidecar quarantine list`, which says what settles each.", figures)


def _say(row: dict[str, Any]) -> str:
    text = f"{out_of(row['traced'], row['outcomes'], 'outcomes')} of {row['source']} reached a traceable label"
    if row["unreadable"]:
        text += f", counting {counted(row['unreadable'], 'unreadable message')} that may have been its"
    return text


def _by_source(training: TrainingSet) -> list[dict[str, Any]]:
    """Each source's outcomes, the source that lost the largest share first."""
    cohort = training.cohort
    outcomes, traced, unreadable = Counter[str](), Counter[str](), Counter[str]()
    for row in cohort.rows(
        """SELECT source, input, topic, is_outcome, count(*) AS outcomes, count(*) FILTER (traced) AS traced
           FROM all_outcomes GROUP BY ALL"""
    ):
        for source in [row["source"]] if row["source"] else _possible_sources(cohort, row):
            outcomes[source] += row["outcomes"]
            traced[source] += row["traced"]
            unreadable[source] += 0 if row["source"] else row["outcomes"]
    routine = {name for name, source in cohort.target.sources.items() if source.kind in ("exposed", "proxy")}
    return [
        {"source": name, "outcomes": outcomes[name], "traced": traced[name], "unreadable": unreadable[name]}
        for name in sorted(outcomes, key=lambda name: (traced[name] / outcomes[name], name))
        if not (training.alone and name in routine)
    ]


def _possible_sources(cohort: Cohort, message: dict[str, Any]) -> Collection[str]:
    """The target's sources that a message which names none could have been from."""
    topic, declared = message["topic"], set(cohort.target.sources)
    for name, settings in cohort.settings.inputs.items():
        if name == message["input"] or (topic and settings.topic == topic):
            return _sources_given(cohort, settings)
    if topic and not message["is_outcome"] and topic.rpartition(".")[2] in set(NATIVE_TOPICS) - {"outcomes"}:
        return ()
    return declared


def _sources_given(cohort: Cohort, settings: InputSettings) -> set[str]:
    declared, scope = set(cohort.target.sources), cohort.scope
    if not settings.mappings():
        return declared
    found = set()
    for record in settings.mappings():
        fixed = {name: str(one.constant) for name, one in record.fields().items() if one.constant is not None}
        about = fixed.get("path", scope.path), fixed.get("target", scope.target)
        if record.type == "outcome" and about == (scope.path, scope.target):
            found |= {cohort.rules.source_name(fixed["source"])} if "source" in fixed else declared
    return found & declared


def _lost_values(training: TrainingSet, sources: list[str]) -> list[str]:
    """Find a rare value whose outcomes are lost, among many others of the same source that arrive."""
    cohort, least, target = training.cohort, training.limits.min_traceable, training.cohort.target
    amounts = cohort.values == "number"
    value = "CASE WHEN as_number(value) <> 0 THEN '1' ELSE value::VARCHAR END" if amounts else "value::VARCHAR"
    outcomes, traced = Counter[str](), Counter[str]()
    for row in cohort.rows(
        f"""SELECT {value} AS value, count(*) AS outcomes, count(*) FILTER (traced) AS traced FROM all_outcomes
            WHERE json_type(value) NOT IN ('NULL', 'ARRAY', 'OBJECT') AND list_contains(?::VARCHAR[], source)
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_VALUES}""",
        [sources],
    ):
        if (read := read_value(target.type, target.classes, json.loads(row["value"]))) is not None:
            name = "other than 0" if amounts and read else f"of {read:g}" if not isinstance(read, str) else f"of {read}"
            outcomes[name] += row["outcomes"]
            traced[name] += row["traced"]
    return [
        f"{out_of(traced[name], count, 'outcomes')} with a value {name[:80]} reached a traceable label"
        for name, count in outcomes.items()
        if too_few(traced[name], count, least, len(outcomes), USUAL)
    ]
