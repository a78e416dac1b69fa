"""Causal fairness: what the declared graph allows, and what twins show."""

from itertools import islice
from typing import Any

from sidecar.evidence.audit.features import Features
from sidecar.evidence.audit.notions import NEEDS_FEATURES, Gap, Notion, compare, notion
from sidecar.evidence.audit.population import Population
from sidecar.evidence.statistics import Estimate
from sidecar.settings.audit import CausalSettings

PATHS_PER_INPUT = 10
_NO_CHANGE = Estimate(0, 0, 0)


def causal_fairness(population: Population, features: Features) -> Notion:
    declared, by = population.settings.causal, population.question.by
    key = f"paths.{population.cohort.scope.path}.audit.causal.graph"
    variables = set(declared.graph).union(*declared.graph.values())
    needs: list[str] = []
    details: dict[str, Any] = {}
    if absent := [attribute for attribute in by if attribute not in variables]:
        needs.append(f"Declare what {', '.join(absent)} affects, in {key}.")
    if len(absent) < len(by) and not features.size:
        needs.append(NEEDS_FEATURES)
    elif len(absent) < len(by):
        details["unresolved_paths"] = [path for one in by for path in unresolved_paths(declared, one, features.names)]
        details["inputs_not_in_graph"] = [name for name in features.names if name not in variables][:50]
    gaps: list[Gap] = []
    for attribute in by:
        gaps += (found := _twins(population, attribute))
        if not found:
            needs.append(
                f"Score a twin of each case that differs in {attribute} and what follows from it. Log it as a shadow "
                f'recommendation of the same model version, with variant "twin:{attribute}".'
            )
    return notion("causal_fairness", gaps, *needs, **details)


def unresolved_paths(declared: CausalSettings, attribute: str, inputs: list[str]) -> list[list[str]]:
    """The shortest paths from the attribute to each input that pass no resolving variable."""
    import networkx as nx  # Slow to import, and most audits declare no graph.

    graph = nx.DiGraph({cause: list(effects) for cause, effects in declared.graph.items()})
    graph.remove_nodes_from(declared.resolving)
    if attribute not in graph:
        return []
    reached = nx.descendants(graph, attribute) | {attribute}
    return [
        path
        for name in sorted(reached.intersection(inputs))
        for path in islice(nx.shortest_simple_paths(graph, attribute, name), PATHS_PER_INPUT)
    ]


def _twins(population: Population, attribute: str) -> list[Gap]:
    """The twin's score minus the case's own, and the same for being recommended a positive action."""
    rows = population.cohort.ratios(
        means={
            "twin_score_change": "twin.score - score",
            "twin_positive_change": "list_contains($positive, twin.recommended)::INT - "
            "list_contains($positive, recommended)::INT",
        },
        by={"g": "g"},
        source=f"""(SELECT g, c.case_id, c.score, c.recommended,
                [r FOR r IN other_recommendations IF r.shadow AND r.variant = $variant
                    AND r.model = c.model AND r.model_version = c.model_version][-1] AS twin
            FROM cohort c JOIN population USING (line) WHERE {population.compared})""",
        parameters={"variant": f"twin:{attribute}", "positive": list(population.settings.positive_actions)},
    )
    return [
        compare(population, row["g"], measure, (row[measure], _NO_CHANGE), within=f"twin:{attribute}")
        for measure in ("twin_score_change", "twin_positive_change")
        for row in rows
        if row[measure].denominator
    ]
