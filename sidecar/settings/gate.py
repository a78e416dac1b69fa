"""`[paths.*.gate]`: the thresholds of the release gate. They change no label, so are not in the rules' digest."""

from pydantic import Field

from sidecar.settings.base import Section


class GateSettings(Section):
    min_traceable: float = Field(default=0.99, ge=0, le=1)
    min_group: int = Field(default=30, ge=1)
    min_observed: float = Field(default=0.8, ge=0, le=1)
    min_independent: int = Field(default=30, ge=2)
    """The fewest cases with an independent reading from which a gain can be judged."""
    silence_factor: float = Field(default=8, gt=1)
    """A feed may pause for this many times the usual interval between its reports."""
