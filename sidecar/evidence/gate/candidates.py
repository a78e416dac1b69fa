"""Finds the paths that a candidate belongs to."""

from datetime import datetime

from msgspec import Struct

from sidecar.ledger import Ledger
from sidecar.rules.ledger import LABELS


class _Score(Struct):
    model_version: str | None = None


class _Scored(Struct):
    recommendation: _Score | None = None
    other_recommendations: list[_Score] = []


def paths_scored_by(ledger: Ledger, as_of: datetime | None, version: str, paths: set[str]) -> set[str]:
    """Those of `paths` on which the model version has ever scored a decision, live or as a shadow."""
    found: set[str] = set()
    for _, head, line in ledger.scan(LABELS, as_of):
        if head.path in paths and head.path not in found:
            label = ledger.decode(LABELS, line, _Scored)
            if any(
                one and one.model_version == version for one in (label.recommendation, *label.other_recommendations)
            ):
                found.add(head.path)
    return found
