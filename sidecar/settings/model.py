"""The whole settings file."""

from typing import Self

from pydantic import Field, model_validator

from sidecar.rules.rulebook import RELEASE, Rulebook
from sidecar.settings.archive import ArchiveSettings
from sidecar.settings.base import Name, Section, ZoneName
from sidecar.settings.embedded import EmbeddedSettings
from sidecar.settings.flows import FlowSettings
from sidecar.settings.http import HttpSettings
from sidecar.settings.inputs import InputSettings
from sidecar.settings.kafka import KafkaSettings
from sidecar.settings.paths import PathSettings, digest_of
from sidecar.settings.privacy import PrivacySettings
from sidecar.settings.redis import RedisSettings
from sidecar.settings.registry import RegistrySettings


class Settings(Section):
    timezone: ZoneName | None = None
    revision: int = Field(default=0, ge=0, le=2**31)
    """The user increases this to return to earlier rules, which would otherwise be taken for outdated settings."""
    paths: dict[Name, PathSettings] = Field(min_length=1)
    flows: dict[Name, FlowSettings] = Field(default={})
    inputs: dict[Name, InputSettings] = Field({})
    registry: RegistrySettings = RegistrySettings()
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    archive: ArchiveSettings = ArchiveSettings()
    http: HttpSettings = HttpSettings()
    privacy: PrivacySettings = PrivacySettings()
    embedded: EmbeddedSettings = Field(default={}, validate_default=True)

    @model_validator(mode="after")
    def _flows_name_real_paths(self) -> Self:
        for name, flow in self.flows.items():
            flow.check_against(name, self.paths)
        return self

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        for name, one in self.inputs.items():
            if problem := one.conflict_with(self.paths, self.kafka.prefix):
                raise ValueError(f"inputs.{name}: {problem}")
        return self

    def rulebook(self) -> Rulebook:
        paths = {name: path.rules(name) for name, path in sorted(self.paths.items())}
        redact = self.privacy.redact_quarantine
        return Rulebook(paths, digest_of([redact, *(path.digest for path in paths.values())]), redact, RELEASE)

    def min_groups(self) -> dict[str, int]:
        """For each path, the fewest decisions that a subgroup may be shown with."""
        return {name: path.audit.min_group for name, path in self.paths.items()}

    def input_topics(self) -> dict[str, list[str]]:
        """The users' own topics that are read besides the native ones, each with the inputs that read it."""
        return self._inputs_by("topic")

    def input_routes(self) -> dict[str, list[str]]:
        """The HTTP routes that are served besides the native one, each with the inputs that read it."""
        return self._inputs_by("route")

    def _inputs_by(self, key: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, one in self.inputs.items():
            if place := getattr(one, key):
                found.setdefault(place, []).append(name)
        return found
