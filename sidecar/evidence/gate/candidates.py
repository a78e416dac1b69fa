"""Finds the paths that a candidate belongs to."""

from datetime import datetime

from sidecar.ledger import Ledger
from sidecar.ledger.heads import Head
from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import any_among
from sidecar.ledger.typed_reading import read_typed
from sidecar.rules.ledger import LABELS

_HEAD = ("path", "decision_id", "case_id", "target", "recorded_time")


def paths_scored_by(ledger: Ledger, as_of: datetime | None, version: str, paths: set[str]) -> set[str]:
    """Those of `paths` on which the model version has ever scored a decision, live or as a shadow."""
    return {path for path in paths if as_of and _has_scored(ledger, as_of, version, path)}


def _has_scored(ledger: Ledger, as_of: datetime, version: str, path: str) -> bool:
    for table in read_typed(ledger, LABELS, _HEAD, Only(path=path), any_among("model_versions", [version])):
        for row in table.to_pylist():
            if row["recorded_time"] <= as_of and ledger.erasures.left_of(LABELS, Head(**row), b"") is not None:
                return True
    return False
