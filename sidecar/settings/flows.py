"""`[flows.*]`: a whole system as a directed graph of information, and whom its errors affect."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, StrictBool, model_validator

from sidecar.settings.audit import MAX_NODES, refuse_cycle
from sidecar.settings.base import Name, Section
from sidecar.settings.paths import PathSettings

Stage = Literal["recommendation", "decision", "action"]


class SiteSettings(Section):
    holds: Name | None = None
    """The nature of the information, in the user's own word, such as "evidence" or "demographics"."""
    training: StrictBool = False
    path: Name | None = None
    """For a training set: the path whose eligible labels fill it."""
    target: Name | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.path and not self.training:
            raise ValueError("only a site with training = true takes a path")
        if self.target and not self.path:
            raise ValueError("target needs a path")
        return self


class ChannelSettings(Section):
    kind: Literal["person", "rule", "model"]
    inputs: tuple[Name, ...] = Field(min_length=1, max_length=MAX_NODES)
    output: Name
    path: Name | None = None
    stage: Stage | None = None
    """Whose choice on the path this channel stands for. Default: the audit's `--stage`."""
    ends_on: Literal["negative", "positive", "either", "never"] = "negative"
    """The choice that ends a case at this channel. At the last stage, either choice ends it."""
    shows_parts: StrictBool = False
    """Whoever uses the channel's output can see what each input contributed to it."""


class FeedbackSettings(Section):
    source: Name = Field(alias="from")
    to: Name


class Weights(Section):
    """What one case in each cell of the confusion matrix does to a stakeholder. Harm is negative."""

    tp: float = Field(default=0, ge=-1e12, le=1e12)
    fp: float = Field(default=0, ge=-1e12, le=1e12)
    tn: float = Field(default=0, ge=-1e12, le=1e12)
    fn: float = Field(default=0, ge=-1e12, le=1e12)


class StakeholderSettings(Section):
    regardless: str | None = None
    """How they are affected whatever is decided."""
    impacts: dict[Name, dict[Name, Weights]] = Field(default={}, max_length=20)
    """By class of harm or benefit, then by the stage at which the case left."""

    @model_validator(mode="after")
    def _affected(self) -> Self:
        if not self.impacts and not self.regardless:
            raise ValueError("give impacts, or say in `regardless` how they are affected whatever is decided")
        return self


class FlowSettings(Section):
    target: Name
    """The truth that every stage is judged against."""
    sites: dict[Name, SiteSettings] = Field(min_length=1, max_length=MAX_NODES)
    channels: dict[Name, ChannelSettings] = Field(min_length=1, max_length=50)
    feedback: tuple[FeedbackSettings, ...] = Field(default=(), max_length=50)
    stakeholders: dict[Name, StakeholderSettings] = Field(default={}, max_length=20)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        named = [(f"channels.{n}", site) for n, one in self.channels.items() for site in (*one.inputs, one.output)]
        for key, site in [*named, *(("feedback", site) for edge in self.feedback for site in (edge.source, edge.to))]:
            if site not in self.sites:
                raise ValueError(f"{key} names the site {site}, which is not under sites")
        for edge in self.feedback:
            if not self.sites[edge.to].training:
                raise ValueError(f"feedback leads into {edge.to}, which needs training = true")
        refuse_cycle(self._feeders(), "declare an edge back into a training set under feedback")
        stages = self.stages()
        for name, stakeholder in self.stakeholders.items():
            for impact, weights in stakeholder.impacts.items():
                for stage in weights.keys() - stages:
                    raise ValueError(f"stakeholders.{name}.impacts.{impact}: {stage} is not a channel with a path")
        return self

    def _feeders(self) -> dict[str, list[str]]:
        return {
            name: [other for other, earlier in self.channels.items() if earlier.output in channel.inputs]
            for name, channel in self.channels.items()
        }

    def ordered(self) -> list[str]:
        """The channels, each after those that feed it, and otherwise as declared."""
        waiting, done = self._feeders(), list[str]()
        while waiting:
            done.append(next(name for name, feeders in waiting.items() if waiting.keys().isdisjoint(feeders)))
            del waiting[done[-1]]
        return done

    def stages(self) -> list[str]:
        """The channels that the ledger records, in the order in which a case meets them."""
        return [name for name in self.ordered() if self.channels[name].path]

    def check_against(self, name: str, paths: Mapping[str, PathSettings]) -> None:
        bound = {f"channels.{key}": channel.path for key, channel in self.channels.items() if channel.path}
        sets = {f"sites.{key}": site for key, site in self.sites.items() if site.path}
        for key, path in (bound | {key: str(site.path) for key, site in sets.items()}).items():
            if path not in paths:
                raise ValueError(f"flows.{name}.{key}.path: {path} is not under paths")
        for key, site in sets.items():
            if (target := site.target or self.target) not in paths[str(site.path)].targets:
                raise ValueError(f"flows.{name}.{key}.target: the path {site.path} has no target {target}")
        if bound and not any(self.target in paths[path].targets for path in bound.values()):
            raise ValueError(f"flows.{name}.target: no path of the flow has the target {self.target}")
