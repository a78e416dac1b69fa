"""Which columns of a row a mapping's sources read."""

from collections.abc import Iterable, Iterator
from typing import Any

import jmespath

from sidecar.intake.formats.tables import fold
from sidecar.intake.systems.debezium.change import ADDED, Change, Row
from sidecar.settings.sources import Source


class Columns:
    """With `needed_only`, the columns of sources that have a fallback are left out."""

    def __init__(self, sources: Iterable[Source], needed_only: bool = False) -> None:
        self._in_envelope: set[str] = set()
        self._in_flattened: set[str] = set()
        for leaf in (leaf for source in sources for leaf in source.leaves(needed_only)):
            paths = _paths(jmespath.compile(leaf.body).parsed) if leaf.body else []
            for first, *rest in [["after", leaf.column]] if leaf.column else paths:
                is_in_row = first in ("before", "after")
                for name in rest[:1] if is_in_row else [first]:
                    if not name.startswith(ADDED):
                        self._in_flattened.add(fold(name))
                        self._in_envelope.update([fold(name)] if is_in_row else [])

    def names(self, change: Change) -> set[str]:
        """The names, folded."""
        return self._in_flattened if change.envelope is None else self._in_envelope

    def of(self, change: Change, row: Row) -> Row:
        names = self.names(change)
        return {name: value for name, value in row.items() if fold(name) in names and not name.startswith(ADDED)}


def _paths(node: Any) -> Iterator[list[str]]:
    """The paths that a JMESPath expression follows from its root, such as `["after", "amount"]`."""
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "field":
        if node["value"] != "null":  # A bare null is parsed as a field, and works because there is none.
            yield [node["value"]]
    elif node["type"] == "subexpression":
        for path in _paths(children[0]):
            yield from [path + rest for rest in _paths(children[1])] or [path]
    else:  # In a pipe or a projection, only the first part starts from the root.
        for child in children[:1] if node["type"].endswith(("pipe", "projection")) else children:
            yield from _paths(child)
