"""The columns of an archive. `json` is the whole record, and the others save a query from parsing it."""

from datetime import datetime
from typing import Any

import pyarrow as pa

from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING

_TIME = pa.timestamp("us", "UTC")
_TIMES = ("recorded_time", "decision_time", "window_end", "event_time")
_COMMON = {"sequence": pa.int64(), "recorded_time": _TIME}


def _texts(names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), pa.string())


_LABEL = {
    **_texts("path decision_id case_id target observation_state source basis action value_text"),
    **_texts("model_version policy_id policy_version"),
    "revision": pa.int64(),
    **dict.fromkeys(["decision_time", "window_end"], _TIME),
    **dict.fromkeys(["value", "score", "propensity"], pa.float64()),
    **dict.fromkeys(["traceable", "eligible", "overridden"], pa.bool_()),
}
_COLUMNS = {
    JOURNAL: _texts("type path decision_id case_id source policy_id policy_version") | {"event_time": _TIME},
    LABELS: _LABEL,
    TRAINING: _LABEL | {"retracted": pa.bool_()},
    QUARANTINE: _texts("path decision_id case_id quarantine_id status reason detail"),
}
SCHEMAS = {stream: pa.schema(_COMMON | columns | {"json": pa.string()}) for stream, columns in _COLUMNS.items()}


def row_of(stream: str, record: dict[str, Any]) -> dict[str, Any]:
    row = {name: record.get(name) for name in ("recorded_time", *_COLUMNS[stream])}
    row |= {name: datetime.fromisoformat(record[name]) for name in _TIMES if row.get(name)}
    if stream in (LABELS, TRAINING):
        recommendation, decision = record.get("recommendation") or {}, record.get("decision") or {}
        value = record.get("value")
        numbers = {"value": value, "score": recommendation.get("score"), "propensity": decision.get("propensity")}
        row |= {name: float(x) if isinstance(x, int | float) else None for name, x in numbers.items()}
        row |= {
            "value_text": value if isinstance(value, str) else None,
            "model_version": recommendation.get("model_version"),
            "policy_id": decision.get("policy_id"),
            "policy_version": decision.get("policy_version"),
            "retracted": record.get("retracted", False),
        }
    return row
