"""`[paths.*.gate]`: the thresholds of the release gate. They change no label, so are not in the rules' digest."""

from typing import Annotated, Literal

from pydantic import Field

from sidecar.settings.base import Section

NotionName = Literal[
    "statistical_parity", "benchmark_test", "equalized_odds", "predictive_parity", "accuracy", "calibration"
]


class GateSettings(Section):
    min_traceable: float = Field(default=0.99, ge=0, le=1)
    min_group: int = Field(default=30, ge=1)
    min_observed: float = Field(default=0.8, ge=0, le=1)
    max_censored: float = Field(default=0.5, ge=0, le=1)
    max_bias: float = Field(default=0.05, ge=0)
    """How far routine labels may be from independent ones: as a share, or for amounts in standard deviations."""
    max_disagreement: float = Field(default=0.2, ge=0, le=1)
    max_disparity: dict[NotionName, Annotated[float, Field(ge=0)]] = Field(default={})
    """For a notion of the audit, the widest gap that a group may have to the reference group."""
    min_independent: int = Field(default=30, ge=2)
    """The fewest cases with an independent reading from which a gain can be judged."""
