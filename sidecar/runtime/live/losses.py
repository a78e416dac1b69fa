"""Input that was lost before it was read: an operator's acceptance of that, and the outages that follow."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from sidecar.rules.messages import Arrival
from sidecar.rules.records import Origin, Outage
from sidecar.rules.rulebook import PathRules, Rulebook
from sidecar.settings import Settings


class AcceptedLoss(Struct, frozen=True):
    """It names the position at which reading stopped, so it cannot be taken for a later loss."""

    topic: str
    partition: int
    topic_id: str | None
    offset: int | None
    reason: str


def outages(
    settings: Settings, rules: Rulebook, origin: Origin, since: datetime, until: datetime, reason: str
) -> Iterator[Arrival]:
    """An outage for each source that the topic could carry. It is recorded at `since`, so no label matures first."""
    topic = str(origin.source)
    for path, source in sorted(sources_carried(settings, rules, topic)):
        record = Outage(max(since, until), f"{origin.partition}@{origin.offset}", source, since, reason, topic)
        yield Arrival(since, origin, b"", path, None, record, 0)


def sources_carried(settings: Settings, rules: Rulebook, topic: str) -> set[tuple[str, str]]:
    """The paths and sources whose labels a lost record of this topic could make wrong.

    A native topic takes any record. A lost action can change the label of any source. So can a lost decision or
    recommendation where `attribution` is "last", since the outcomes of its case then go to the decision before it.
    Elsewhere their loss shows by itself, as a gap.
    """
    every = {(name, source) for name, path in rules.paths.items() for source in path.sources}
    inputs = [one for one in settings.inputs.values() if one.topic == topic]
    if not inputs or not all(one.mappings() for one in inputs):
        return every
    carried = set()
    for mapping in [mapping for one in inputs for mapping in one.mappings()]:
        path, source = mapping.constant("path"), mapping.constant("source")
        carried |= {
            (name, declared)
            for name, declared in every
            if path in (None, name)
            and _loss_leaves_no_gap(mapping.type, rules.paths[name])
            and (source is None or rules.paths[name].source_name(source) == declared)
        }
    return carried


def _loss_leaves_no_gap(record_type: str, path: PathRules) -> bool:
    if record_type in ("decision", "recommendation"):
        return path.attribution == "last"
    return record_type in ("action", "outcome", "outage")
