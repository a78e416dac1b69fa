"""KServe's inference logger: CloudEvents around a response in the v1 or v2 protocol."""

import math
from typing import Any
from urllib.parse import unquote

from sidecar.intake.formats.messages import Decoder
from sidecar.intake.mapping import RECORDS_PER_MESSAGE, TOO_MANY
from sidecar.intake.message import Message
from sidecar.intake.systems.base import System, from_base64, table
from sidecar.parsing.bounded import GZIP, gunzip, load_json
from sidecar.parsing.faults import Invalid, TooLarge

_REQUEST, _RESPONSE = "org.kubeflow.serving.inference.request", "org.kubeflow.serving.inference.response"
_BLOB_KEYS = {"reqType": "type", "occurrenceTime": "time", "inferenceService": "inferenceservicename"}


class KServe(System):
    def keeps(self, header: str) -> bool:
        return header.startswith(("ce-", "ce_"))

    def skips(self, headers: dict[str, str]) -> bool:
        """A request is skipped unread, since it may be an image or a tensor in binary."""
        return self._is_other(_attributes(headers))

    def open(self, message: Message) -> bool:
        event, body = _attributes(message.headers), table(message.body, "JSON object")
        wrapped = "type" not in event
        if wrapped:  # In structured mode, or from the logger's blob store, the attributes are in the body.
            event = {_BLOB_KEYS.get(name, name): value for name, value in body.items()}
        if self._is_other(event):
            return False
        if event.get("type") != _RESPONSE:
            raise Invalid(
                "It is not an event of KServe's logger: check that its Ce-Type or ce_type header is passed on."
            )
        message.body = body = table(_data(event), "response in its data") if wrapped else body
        message.headers = _metadata(event.get("metadata")) | message.headers
        message.meta |= {
            "id": body.get("id") or event.get("id"),
            "time": event.get("time"),
            "model": body.get("model_name") or event.get("inferenceservicename"),
            "model_version": body.get("model_version") or None,
            "service": event.get("inferenceservicename"),
            "rows": _rows(body),
        } | {name: event.get(name) or None for name in ("namespace", "component", "endpoint")}
        return True

    def decode(self, data: bytes, decoder: Decoder) -> Any:
        return _json(data)

    def _is_other(self, event: dict[str, Any]) -> bool:
        """A transformer logs under the same id as its predictor, and the two would conflict."""
        wanted = self.settings.component
        return event.get("type") == _REQUEST or (event.get("component") or wanted) != wanted


def _attributes(headers: dict[str, str]) -> dict[str, Any]:
    """An HTTP header should be percent-encoded. One that holds a bare quote plainly is not."""
    http = {
        name[3:]: value if '"' in value else unquote(value) for name, value in headers.items() if name.startswith("ce-")
    }
    return http | {name[3:]: value for name, value in headers.items() if name.startswith("ce_")}


def _json(data: bytes) -> Any:
    """The logger does not pass on Content-Encoding."""
    return load_json(gunzip(data) if data.startswith(GZIP) else data)


def _data(event: dict[str, Any]) -> Any:
    if encoded := event.get("data_base64") or event.get("bytes"):
        return _json(from_base64(encoded, "data"))
    data = event.get("data")
    return _json(data.encode()) if isinstance(data, str) else data


def _metadata(metadata: Any) -> dict[str, str]:
    """The caller's headers that the logger was told to pass on."""
    found = load_json(metadata.encode()) if metadata and isinstance(metadata, str) else metadata
    lists = table(found or {}, "map of metadata")
    return {name.lower(): str(values[0]) for name, values in lists.items() if isinstance(values, list) and values}


def _rows(body: dict[str, Any]) -> list[Any]:
    if isinstance(predictions := body.get("predictions"), list):
        return predictions
    outputs = body.get("outputs")
    if not isinstance(outputs, list) or not outputs:
        raise Invalid("The response has neither predictions (v1) nor outputs (v2).")
    columns = {str(table(tensor, "tensor").get("name")): _split(tensor) for tensor in outputs}
    if len({len(column) for column in columns.values()}) > 1:
        raise Invalid("The output tensors differ in their first dimension, so they cannot be split into rows.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _split(tensor: dict[str, Any]) -> list[Any]:
    """A value for each row: a scalar if the row has one element, else a flat list."""
    shape, data = tensor.get("shape"), tensor.get("data")
    if not isinstance(data, list):
        raise Invalid("An output tensor has no data: have the caller ask for JSON tensors, not binary ones.")
    while any(isinstance(item, list) for item in data):
        data = [one for item in data for one in (item if isinstance(item, list) else [item])]
    sizes: list[Any] = shape if isinstance(shape, list) and len(shape) <= 32 else [None]
    if not all(type(size) is int and size >= -1 for size in sizes):
        raise Invalid("An output tensor has no shape.")
    width = math.prod(sizes[1:])
    count = 1 if not sizes else len(data) // max(width, 1) if sizes[0] == -1 else sizes[0]
    if width < 1 or count * width != len(data):
        raise Invalid("An output tensor's data does not match its shape.")
    if count > RECORDS_PER_MESSAGE:
        raise TooLarge(TOO_MANY)
    return data if width == 1 else [data[at : at + width] for at in range(0, len(data), width)]
