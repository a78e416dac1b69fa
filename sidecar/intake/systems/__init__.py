"""Ready-made inputs. Each takes the wrapping off another system's messages, and says what it knows in `meta`."""

from sidecar.intake.systems.base import System
from sidecar.intake.systems.debezium import Debezium
from sidecar.intake.systems.kserve import KServe
from sidecar.intake.systems.opa import Opa
from sidecar.intake.systems.sagemaker import Capture, GroundTruth

SYSTEMS: dict[str, type[System]] = {
    "debezium": Debezium,
    "kserve": KServe,
    "opa": Opa,
    "sagemaker-capture": Capture,
    "sagemaker-ground-truth": GroundTruth,
}

__all__ = ["SYSTEMS", "System"]
