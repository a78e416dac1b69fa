"""The formats of an input, with what each knows about its messages and the fields that it fills by itself."""

from typing import Any, Literal

from sidecar.parsing import native_types
from sidecar.settings.inputs.records import MAPPABLE_TYPES

Format = Literal[
    "json",
    "avro",
    "bare-avro",
    "protobuf",
    "csv",
    "parquet",
    "debezium",
    "kserve",
    "opa",
    "sagemaker-capture",
    "sagemaker-ground-truth",
]

OF_ONE_FORMAT = {
    "ids_never_change": "debezium",
    "bundle": "opa",
    "component": "kserve",
    "message_type": "protobuf",
    "accept_unknown_fields": "protobuf",
}
COMMON_META = ("received", "source", "index")
META = {
    "debezium": ("op", "table", "time", "key", "sequence"),
    "kserve": ("id", "time", "model", "model_version", "service", "namespace", "component", "endpoint", "rows"),
    "opa": ("path", "bundle", "revision"),
    "sagemaker-capture": ("id", "time", "endpoint", "variant", "input", "output", "rows"),
    "sagemaker-ground-truth": ("id", "time", "rows"),
}


def _from_meta(**fields: str) -> dict[str, Any]:
    return {field: {"meta": name} for field, name in fields.items()}


_ROWS = _from_meta(each="rows", decision_id="id", event_time="time")
READY_MADE: dict[str, dict[str, Any]] = {
    "debezium": {"type": "outcome"} | _from_meta(event_id="key", sequence="sequence"),
    "kserve": _ROWS | {"type": "recommendation"} | _from_meta(model="model", model_version="model_version"),
    "opa": {"type": "decision", "event_time": {"body": "timestamp"}, "event_id": {"body": "decision_id"}}
    | _from_meta(policy_id="bundle", policy_version="revision"),
    "sagemaker-capture": _ROWS | {"type": "recommendation"} | _from_meta(model="endpoint", variant="variant"),
    "sagemaker-ground-truth": _ROWS | {"type": "outcome", "value": {"row": "@"}},
}


def with_defaults(ready: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Add a format's ready-made fields to a `[[records]]` table, leaving out those that its type does not have."""
    native_type = MAPPABLE_TYPES.get(str(record.get("type", ready.get("type"))))
    names = ("type", "each", *(native_type.__struct_fields__ if native_type else ()))
    if ready.get("event_id") == {"meta": "key"} and native_type is not native_types.Outcome:
        names = tuple(name for name in names if name != "event_id")  # Its updates would conflict with it.
    return {name: value for name, value in ready.items() if name in names} | record
