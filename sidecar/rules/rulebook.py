"""The settings that decide what a label says, in the form in which they are stored and applied.

These structs are stored by field name, so a field that is renamed needs `field(name=...)` with its old name.
"""

from datetime import timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from sidecar.rules.records import Value

RELEASE = 2
"""Raise it when a release changes what any label says. It is part of the rules' digest, so every label is revised."""
_LONGEST_DEFAULT_PAUSE = timedelta(hours=2)


class Source(Struct, frozen=True):
    kind: str
    combine: str
    windowed: bool
    silence: Value | None
    model_derived: bool
    max_pause: timedelta | None = None

    def pause(self, window: timedelta) -> timedelta:
        """The source's `max_pause`: each report shows that the source was alive for this long before it."""
        return min(window / 10, _LONGEST_DEFAULT_PAUSE) if self.max_pause is None else self.max_pause


class Target(Struct, frozen=True):
    grace: timedelta
    censored_by: tuple[str, ...]
    train_on: tuple[str, ...]
    sources: dict[str, Source]
    silent: tuple[str, ...]
    """The sources whose silence is read as a value."""
    type: str | None = None
    """None for a target that was removed from the settings before targets had types. It takes any value."""
    classes: tuple[str, ...] | None = None
    revealed_by: tuple[str, ...] | None = None
    resolve: str | None = None

    def under(self, path: "PathRules") -> "Target":
        """This target, with its sources renamed to their current names on `path`."""
        sources = {path.source_name(name): source for name, source in self.sources.items()}
        return replace(self, sources=sources, silent=tuple(map(path.source_name, self.silent)))


class PathRules(Struct, frozen=True):
    name: str
    digest: str
    requires: tuple[str, ...]
    link_wait: timedelta
    action_wait: timedelta
    clock_skew: timedelta
    keep: timedelta | None
    attribution: str
    defers: tuple[str, ...]
    attributes: tuple[str, ...]
    targets: dict[str, Target]
    """Every target the path has had: an open decision may still need one that has left the settings."""
    window_versions: tuple[dict[str, timedelta], ...] = field(name="eras")
    """Each set of targets and windows so far. A decision keeps the set that was current when it was first seen."""
    sources: tuple[str, ...]
    late_after: timedelta | None
    """How long after its `event_time` a recommendation or decision is `too_late`."""
    retired: bool = False
    """The path has left the settings. It takes no new decisions, and its open ones run their course."""
    renamed: dict[str, str] = {}
    """Maps each earlier name of a source to its current name."""
    version: int = 0
    """How often the path's rules have changed. A decision notes the version under which it was last derived."""

    def source_name(self, name: str) -> str:
        return self.renamed.get(name, name)

    def reads_silence(self, source: str) -> bool:
        """Whether any target gives a value to the silence of the source with this current name."""
        return any(source in target.silent for target in self.targets.values())


class Rulebook(Struct, frozen=True):
    paths: dict[str, PathRules]
    digest: str
    redact: bool = False
    """Leave originals out of the quarantine."""
    release: int = 1

    def after(self, earlier: "Rulebook") -> "Rulebook":
        """These rules, together with whatever the open decisions of `earlier` still need."""
        upgraded = self.release != earlier.release
        paths = {
            name: replace(old, retired=True, version=old.version + upgraded) for name, old in earlier.paths.items()
        }
        for name, path in self.paths.items():
            if old := earlier.paths.get(name):
                path = replace(
                    path,
                    version=old.version + (old.digest != path.digest),
                    targets={key: one.under(path) for key, one in old.targets.items()} | path.targets,
                    window_versions=old.window_versions
                    if old.window_versions[-1] == path.window_versions[-1]
                    else (*old.window_versions, path.window_versions[-1]),
                    sources=tuple(dict.fromkeys(map(path.source_name, path.sources + old.sources))),
                )
            paths[name] = path
        return replace(self, paths=paths)
