"""The audit of a flow."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.evidence.audit.evidence import Evidence, choose
from sidecar.evidence.audit.features import Features
from sidecar.evidence.audit.flow import findings
from sidecar.evidence.audit.flow.disparity import MEASURES, Disparity, critical_value, trace
from sidecar.evidence.audit.flow.journeys import Journey, Steps
from sidecar.evidence.audit.flow.stages import FlowGroup, follow
from sidecar.evidence.audit.flow.structure import Finding, structural_findings
from sidecar.evidence.audit.flow.training import TrainingSet, make_up
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import COMPARED, Key, Population, Question, check_question, pick_reference
from sidecar.evidence.audit.process import process_fairness
from sidecar.evidence.cohort import Cohort, Scope, open_cohort
from sidecar.settings import Settings
from sidecar.settings.flows import FlowSettings

LISTED = 200
"""The most groups listed for an attribute, or for the intersection."""


class _Group(NamedTuple):
    key: Key
    journeys: list[Journey]


class FlowAudit(Struct, kw_only=True):
    format: int = 1
    flow: str
    scope: Scope
    by: tuple[str, ...]
    evidence: Evidence
    stages: list[str]
    findings: list[Finding]
    warnings: list[str]
    overall: FlowGroup
    groups: list[FlowGroup]
    disparities: list[Disparity]
    training_sets: list[TrainingSet]
    inputs: dict[str, dict[str, Notion]]
    """Process fairness, by model and attribute."""
    affected_regardless: dict[str, str]


def home_of(settings: Settings, name: str) -> tuple[str, str]:
    """The path and target to open a flow's cohort with: its first stage that has the truth."""
    flow = flow_named(settings, name)
    for stage in flow.stages():
        if flow.target in settings.paths[path := str(flow.channels[stage].path)].targets:
            return path, flow.target
    raise SidecarError(f"no channel of flows.{name} has a path, so the ledger holds nothing about it")


def flow_named(settings: Settings, name: str) -> FlowSettings:
    if name not in settings.flows:
        raise SidecarError(f"there is no flow {name}: the settings have {', '.join(settings.flows) or 'none'}")
    return settings.flows[name]


def audit_flow(host: Cohort, name: str, question: Question) -> FlowAudit:
    """Audit the flow `name`. The ledger, the as-of and the period are taken from the cohort `host`."""
    flow = flow_named(host.settings, name)
    stages = flow.stages()
    paths = [host.settings.paths[str(flow.channels[stage].path)] for stage in stages]
    listed = list(dict.fromkeys(attribute for path in paths for attribute in path.attributes))
    question = replace(question, by=question.by or tuple(listed[:2]))
    check_question(question, listed, f"the paths of flows.{name}")
    steps, inputs = _read(host, flow, question)
    min_group, typed = host.path.audit.min_group, dict(zip(question.by, question.reference, strict=False))
    evidence = choose(question.evidence, steps.independent_cases(), min_group)
    journeys, routine = steps.journeys(evidence), steps.journeys("routine") if evidence == "independent" else []
    beside = {tuple(key.items()): theirs for members in _groupings(question.by, routine) for key, theirs in members}

    groups, pairs, warnings = [], [], list[str]()
    for members in _groupings(question.by, journeys):
        if len(members) > LISTED:
            warnings.append(
                f"Of {len(members):,} groups by {', '.join(members[0].key)}, the {LISTED} largest are listed."
            )
        reference = pick_reference([key for key, _ in members], typed, host.path.audit.reference)
        kept = [member for at, member in enumerate(members) if at < LISTED or at == reference]
        groups += [follow(flow, stages, key, its, beside.get(tuple(key.items()), []), min_group) for key, its in kept]
        large = [one for one in members[:COMPARED] if _size(one.journeys) >= min_group]
        if members and _size(members[reference].journeys) >= min_group:
            pairs += [(one, members[reference]) for one in large if one is not members[reference]]
    if truncation := host.ledger.truncation:
        warnings.append(
            f"Only decisions from {truncation.whole_from(host.path.clock_skew).date()} on are read, since "
            f"{truncation.describe()}. A case that began earlier seems to enter at a later stage, and a training set "
            "is shown without its earlier labels."
        )
    z, channels = critical_value(len(pairs) * (len(stages) + 1) * len(MEASURES)), {s: flow.channels[s] for s in stages}
    disparities = [
        trace((ours.key, theirs.key), (ours.journeys, theirs.journeys), channels, measure, z)
        for ours, theirs in pairs
        for measure in MEASURES
    ]
    overall = follow(flow, stages, {}, journeys, routine, min_group)
    found = list(findings.of_disparities(disparities))
    if host.path.audit.favourable_value == 0:  # Otherwise a false positive benefits the person.
        found += findings.of_last_stage(flow, disparities, groups)
    for stage, by_attribute in inputs.items():
        found += [one for attribute, seen in by_attribute.items() for one in findings.of_inputs(stage, attribute, seen)]
    return FlowAudit(
        flow=name,
        scope=host.scope,
        by=question.by,
        evidence=evidence,
        stages=stages,
        findings=[*found, *structural_findings(flow)],
        warnings=[*_cautions(overall, bool(pairs)), *warnings],
        overall=overall,
        groups=groups,
        disparities=disparities,
        training_sets=list(_training_sets(host, flow, question, [group.group for group in groups], journeys)),
        inputs=inputs,
        affected_regardless={who: one.regardless for who, one in flow.stakeholders.items() if one.regardless},
    )


def _cohort_of_stage(host: Cohort, path: str, target: str) -> AbstractContextManager[Cohort]:
    scope = host.scope
    if (path, target) == (scope.path, scope.target):
        return nullcontext(host)
    return open_cohort(
        host.settings, host.ledger, path=path, target=target, as_of=scope.as_of, start=scope.start, end=scope.end
    )


def _read(host: Cohort, flow: FlowSettings, question: Question) -> tuple[Steps, dict[str, dict[str, Notion]]]:
    steps, inputs = Steps(host, question), defaultdict[str, dict[str, Notion]](dict)
    for stage in flow.stages():
        channel = flow.channels[stage]
        path = host.settings.paths[str(channel.path)]
        has_truth = flow.target in path.targets
        with _cohort_of_stage(
            host, str(channel.path), flow.target if has_truth else next(iter(path.targets))
        ) as cohort:
            with cohort.of_all_time() as whole:
                steps.add(whole, channel, has_truth)
            for attribute in question.by:
                if channel.kind == "model" and attribute in path.attributes:
                    population = Population(cohort, Question((attribute,)))
                    inputs[stage][attribute] = process_fairness(population, Features(population))
    return steps, dict(inputs)


def _size(journeys: list[Journey]) -> int:
    return sum(journey.count for journey in journeys)


def _groupings(by: tuple[str, ...], journeys: list[Journey]) -> Iterator[list[_Group]]:
    """Each attribute alone, then all together. Within each, the largest group is first."""
    for attributes in dict.fromkeys([*((one,) for one in by), by]):
        members = defaultdict[tuple[str | None, ...], list[Journey]](list)
        for journey in journeys:
            members[tuple(journey.values[by.index(name)] for name in attributes)].append(journey)
        ranked = sorted(members.items(), key=lambda member: -_size(member[1]))
        yield [_Group(dict(zip(attributes, values, strict=True)), theirs) for values, theirs in ranked]


def _training_sets(
    host: Cohort, flow: FlowSettings, question: Question, keys: list[Key], journeys: list[Journey]
) -> Iterator[TrainingSet]:
    stages = flow.stages()
    for name, site in flow.sites.items():
        if not site.training:
            continue
        reader = next((stage for stage in stages if name in flow.channels[stage].inputs), None)
        if site.path is None:
            yield TrainingSet(name, reader, [f"Give the site {name} the path whose labels fill it."], [])
        elif absent := [one for one in question.by if one not in host.settings.paths[site.path].attributes]:
            yield TrainingSet(name, reader, [f"Add {', '.join(absent)} to paths.{site.path}.attributes."], [])
        else:
            live = [one for one in journeys if reader is None or one.choices[stages.index(reader)] is not None]
            with _cohort_of_stage(host, site.path, site.target or flow.target) as cohort, cohort.of_all_time() as whole:
                yield TrainingSet(name, reader, [], make_up(whole, question.by, keys, live))


def _cautions(overall: FlowGroup, compared: bool) -> Iterator[str]:
    if not overall.cases:
        yield "No case went through the flow."
        return
    stages = list(overall.stages.values())
    first, last = stages[0], stages[-1]
    if not compared:
        yield "There are not two groups large enough to compare."
    if overall.unfinished:
        yield (
            f"{overall.unfinished:,} cases were passed on and have no later decision: they are still on their way, or "
            "their case_id changed. They are in no impact."
        )
    if late := overall.cases - first.own.cases:
        yield f"{late:,} cases have no choice at the first stage."
    finished = last.so_far.weighted or last.so_far
    if unknown := round(finished.unlabelled_positive + finished.unlabelled_negative):
        yield f"No label stands for {unknown:,} finished cases. Error rates and impacts come with bounds."
