"""The paths, attributes and targets in the settings, as far as reading a record depends on them."""

from collections.abc import Mapping
from typing import Any

from sidecar.parsing.native_types import id_as_text
from sidecar.rules.rulebook import Target
from sidecar.settings import Settings


class DeclaredPaths:
    def __init__(self, settings: Settings) -> None:
        self.paths = frozenset(settings.paths)
        self.attributes = [name for path in settings.paths.values() for name in path.attributes]
        self.sources = {
            (name, source)
            for name, path in settings.paths.items()
            for target in path.targets.values()
            for source in target.sources
        }
        self._targets: dict[tuple[str | None, str | None], Target] = {
            (path_name, name): target.rules()
            for path_name, path in settings.paths.items()
            for name, target in path.targets.items()
        }

    def target(self, outcome: Mapping[str, Any]) -> Target | None:
        return self._targets.get((id_as_text(outcome.get("path")), id_as_text(outcome.get("target"))))
