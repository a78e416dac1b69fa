"""What can be said of a flow from its graph alone, before any case has gone through it."""

from collections.abc import Iterator

from msgspec import Struct

from sidecar.settings.flows import FlowSettings


class Finding(Struct):
    kind: str
    channel: str | None
    detail: str


def structural_findings(flow: FlowSettings) -> list[Finding]:
    return [*_loops(flow), *_blends(flow)]


def _loops(flow: FlowSettings) -> Iterator[Finding]:
    import networkx as nx  # Slow to import, and most reports have no flow.

    graph = nx.DiGraph()
    graph.add_nodes_from(flow.sites)
    graph.add_edges_from((site, channel.output) for channel in flow.channels.values() for site in channel.inputs)
    graph.add_edges_from((edge.source, edge.to) for edge in flow.feedback)
    for name, model in flow.channels.items():
        if model.kind != "model":
            continue
        downstream = nx.descendants(graph, model.output) | {model.output}
        for edge in flow.feedback:
            if edge.source in downstream and any(nx.has_path(graph, edge.to, site) for site in model.inputs):
                yield Finding(
                    "feedback_loop",
                    name,
                    f"{name} is trained on choices downstream of itself, by the feedback edge from {edge.source} to "
                    f"{edge.to}. A bias there is applied twice, once by the model and once where it began, and the "
                    "cases it turns away never correct it. Train on a sample that bypasses it.",
                )


def _blends(flow: FlowSettings) -> Iterator[Finding]:
    for name, channel in flow.channels.items():
        natures = sorted({nature for site in channel.inputs if (nature := flow.sites[site].holds)})
        users = {user: other for user, other in flow.channels.items() if channel.output in other.inputs}
        if len(natures) < 2 or channel.shows_parts:
            continue
        detail = (
            f"{name} blends {' and '.join(natures)} into {channel.output}, so {', '.join(users) or 'its user'} "
            "cannot tell them apart. Show what each contributed."
        )
        for user, other in users.items():
            if shared := [site for site in channel.inputs if site in other.inputs]:
                detail += f" {user} also reads {', '.join(shared)} directly, and may count it twice."
        yield Finding("blended_inputs", name, detail)
