"""`[paths.*]`: the kinds of decision, and what each wants to learn."""

import hashlib
from datetime import timedelta
from typing import Annotated, Literal, Self

import msgspec
from msgspec.structs import replace
from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, field_validator, model_validator

from sidecar.rules import rulebook
from sidecar.rules.records import Value
from sidecar.rules.values import read_value
from sidecar.settings.audit import AuditSettings
from sidecar.settings.base import Duration, Name, Section, Text, parse_duration
from sidecar.settings.gate import GateSettings

Kind = Literal["adjudicated", "independent", "exposed", "proxy"]


class SourceSettings(Section):
    kind: Kind
    combine: Literal["last", "first", "sum", "max"] = "last"
    windowed: StrictBool | None = None
    silence: Value | None = None
    silence_means: str | None = None
    model_derived: StrictBool = False
    max_pause: Duration | None = None
    formerly: tuple[Name, ...] = ()

    @field_validator("silence", mode="before")
    @classmethod
    def _as_outcome_value(cls, value: object) -> object:
        if isinstance(value, (int, float)) and abs(value) < 2**63:
            return int(value) if value == int(value) else value
        if not isinstance(value, str):
            raise ValueError("use a number, a boolean or text")
        return value

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.silence is not None and not (self.silence_means or "").strip():
            raise ValueError("silence needs silence_means, a sentence on why no report can be read as this value")
        if self.model_derived and self.kind != "proxy":
            raise ValueError("only a proxy source may be model_derived")
        return self

    @property
    def is_windowed(self) -> bool:
        return self.kind != "adjudicated" if self.windowed is None else self.windowed

    def rules(self, value_type: str, classes: tuple[str, ...] | None) -> rulebook.Source:
        silence = None if self.silence is None else read_value(value_type, classes, self.silence)
        return rulebook.Source(self.kind, self.combine, self.is_windowed, silence, self.model_derived, self.max_pause)


class TargetSettings(Section):
    window: Duration
    grace: Duration = timedelta(hours=1)
    type: Literal["number", "binary", "category"] = "number"
    classes: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    censored_by: tuple[Text, ...] = ()
    revealed_by: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    resolve: Literal["order", "max", "min"] | None = None
    train_on: tuple[Kind, ...] = ("adjudicated", "independent", "exposed")
    sources: dict[Name, SourceSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.classes and self.type != "category":
            raise ValueError('classes goes with type = "category"')
        if self.type == "category" and self.resolve in ("max", "min"):
            raise ValueError(f'resolve cannot be {self.resolve} for a category, which has no greatest: use "order"')
        if both := set(self.censored_by).intersection(self.revealed_by or ()):
            raise ValueError(f"the action {min(both)!r} is in both censored_by and revealed_by")
        for name, source in self.sources.items():
            if self.type == "category" and source.combine in ("sum", "max"):
                raise ValueError(f'sources.{name}.combine cannot be {source.combine} when type is "category"')
            if self.type == "binary" and source.combine == "sum":
                raise ValueError(f'sources.{name}.combine cannot be sum when type is "binary": use "max"')
            if source.silence is not None and read_value(self.type, self.classes, source.silence) is None:
                raise ValueError(f'sources.{name}.silence does not fit the target\'s type = "{self.type}"')
        return self

    def rules(self) -> rulebook.Target:
        return rulebook.Target(
            grace=self.grace,
            censored_by=tuple(sorted(self.censored_by)),
            train_on=tuple(sorted(self.train_on)),
            sources={name: source.rules(self.type, self.classes) for name, source in self.sources.items()},
            silent=tuple(name for name, source in self.sources.items() if source.silence is not None),
            type=self.type,
            classes=self.classes and tuple(sorted(self.classes)),
            revealed_by=self.revealed_by and tuple(sorted(self.revealed_by)),
            resolve=self.resolve,
        )


def _keep(text: object) -> timedelta | None:
    return None if text == "forever" else parse_duration(text)


class PathSettings(Section):
    requires: tuple[Literal["decision", "recommendation", "policy", "action"], ...] = (
        "recommendation",
        "policy",
        "action",
    )
    link_wait: Duration = timedelta(minutes=5)
    action_wait: Duration | None = None
    clock_skew: Duration = timedelta(seconds=5)
    keep: Annotated[timedelta | None, BeforeValidator(_keep)] = timedelta(days=30)
    """None stands for "forever"."""
    attribution: Literal["all", "last"] = "all"
    defers: tuple[Text, ...] = ()
    attributes: tuple[Name, ...] = ()
    score_bands: tuple[StrictFloat, ...] = ()
    reweighting_approved_by: Text | None = None
    targets: dict[Name, TargetSettings] = Field(min_length=1)
    gate: GateSettings = GateSettings()
    audit: AuditSettings = AuditSettings()

    @field_validator("score_bands")
    @classmethod
    def _rising(cls, bands: tuple[float, ...]) -> tuple[float, ...]:
        if list(bands) != sorted(set(bands)):
            raise ValueError("list the edges in rising order")
        return bands

    @model_validator(mode="after")
    def _one_source_to_a_name(self) -> Self:
        """Heartbeats name no target, so a source's name means the same throughout its path."""
        sources = [item for target in self.targets.values() for item in target.sources.items()]
        owners = {name: name for name, _ in sources}
        for name, source in sources:
            for earlier in source.formerly:
                if owners.setdefault(earlier, name) != name or earlier == name:
                    raise ValueError(f"formerly of {name} lists {earlier!r}, which the path uses for {owners[earlier]}")
        return self

    def renamed(self) -> dict[str, str]:
        """Each earlier name of a source, with its name now."""
        sources = (item for target in self.targets.values() for item in target.sources.items())
        return dict(sorted((earlier, name) for name, source in sources for earlier in source.formerly))

    def rules(self, name: str) -> rulebook.PathRules:
        targets = dict(sorted(self.targets.items()))
        longest = max(target.window + target.grace for target in targets.values())
        path = rulebook.PathRules(
            name=name,
            digest="",
            requires=tuple(sorted(set(self.requires) - {"decision"})),
            link_wait=self.link_wait,
            action_wait=self.link_wait if self.action_wait is None else self.action_wait,
            clock_skew=self.clock_skew,
            keep=self.keep,
            attribution=self.attribution,
            defers=tuple(sorted(self.defers)),
            attributes=tuple(sorted(set(self.attributes))),
            targets={key: target.rules() for key, target in targets.items()},
            window_versions=({key: target.window for key, target in targets.items()},),
            sources=tuple(dict.fromkeys(source for target in targets.values() for source in target.sources)),
            late_after=None if self.keep is None else longest + self.keep,
            renamed=self.renamed(),
        )
        return replace(path, digest=digest_of([rulebook.RELEASE, path]))


def digest_of(rules: object) -> str:
    return hashlib.sha256(msgspec.json.encode(rules)).hexdigest()[:16]
