"""`[inputs.*]`: a team's own topics, routes and files, and how their messages become records."""

from sidecar.settings.inputs.formats import META
from sidecar.settings.inputs.input import InputSettings
from sidecar.settings.inputs.records import DELETED, MAPPABLE_TYPES, MAPS, RecordSettings

__all__ = ["DELETED", "MAPPABLE_TYPES", "MAPS", "META", "InputSettings", "RecordSettings"]
