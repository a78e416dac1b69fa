"""KServe's inference logger: CloudEvents around a response in the v1 or v2 protocol."""

import math
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from sidecar.intake.formats.messages import Decoder
from sidecar.intake.left_out import LeftOut
from sidecar.intake.mapping import RECORDS_PER_MESSAGE, TOO_MANY
from sidecar.intake.message import NOT_UTF8, BinaryHeader, HeaderValues, Message, header_value
from sidecar.intake.systems.base import System, from_base64, require_map
from sidecar.parsing.bounded import load_json, load_json_or_gzip
from sidecar.parsing.faults import Invalid, TooLarge

_REQUEST, _RESPONSE = "org.kubeflow.serving.inference.request", "org.kubeflow.serving.inference.response"
_BLOB_KEYS = {"reqType": "type", "occurrenceTime": "time", "inferenceService": "inferenceservicename"}
_METRICS = b"# HELP "
_OTHER_REPLIES = (
    {"live"},
    {"ready"},
    {"models"},
    {"name", "load"},
    {"name", "unload"},
    {"name", "ready"},
    {"name", "extensions"},  # The server's metadata.
    {"name", "platform"},  # A model's metadata, whose `outputs` describe tensors and hold none.
    {"model_stats"},
    {"model_version_status"},
    {"model_spec", "metadata"},
)
"""The logger reports every reply with the status 200. These keys mark those that are not about an inference."""


class KServe(System):
    def needs_header(self, header: str) -> bool:
        return header.startswith(("ce-", "ce_"))

    def skips(self, headers: HeaderValues) -> bool:
        """A request is skipped unread, since it may be an image or a tensor in binary."""
        with suppress(Invalid):  # `unwrap` raises it again, once the body has been read.
            return self._is_other(_attributes(headers))
        return False

    def unwrap(self, message: Message) -> bool:
        event, body = _attributes(message.headers), require_map(message.body, "JSON object")
        wrapped = "type" not in event
        if wrapped:  # In structured mode, or from the logger's blob store, the attributes are in the body.
            event = {_BLOB_KEYS.get(name, name): value for name, value in body.items()}
        if self._is_other(event):
            return False
        if _attribute(event, "type") != _RESPONSE:
            raise Invalid(
                "It is not an event of KServe's logger: check that its Ce-Type or ce_type header is passed on."
            )
        message.body = body = require_map(_data(event), "response in its data") if wrapped else body
        if _is_other_reply(body):
            return False
        message.headers = _metadata(_attribute(event, "metadata")) | message.headers
        message.meta |= {
            "id": body.get("id") or _attribute(event, "id"),
            "time": _attribute(event, "time"),
            "model": body.get("model_name") or _attribute(event, "inferenceservicename"),
            "model_version": body.get("model_version") or None,
            "service": _attribute(event, "inferenceservicename"),
            "rows": _rows(body),
        } | {name: _attribute(event, name) or None for name in ("namespace", "component", "endpoint")}
        return True

    def decode(self, data: bytes, decoder: Decoder) -> Any:
        return _load(data)

    def check_empty(self) -> None:
        """Triton and MLServer say that they are ready with an empty reply."""
        raise LeftOut("other_event")

    def _is_other(self, event: dict[str, Any]) -> bool:
        """Whether the event is a request, or comes from a component other than the configured one.

        A transformer logs under the same id as its predictor, so reading both would give conflicts.
        """
        wanted = self.settings.component
        return _attribute(event, "type") == _REQUEST or (_attribute(event, "component") or wanted) != wanted


def _attributes(headers: HeaderValues) -> dict[str, Any]:
    """The event's attributes, from its HTTP headers (`ce-id`) or its Kafka headers (`ce_id`)."""
    http = {name[3:]: _percent_decoded(value) for name, value in headers.items() if name.startswith("ce-")}
    return http | {name[3:]: value for name, value in headers.items() if name.startswith("ce_")}


def _percent_decoded(value: str | BinaryHeader) -> str | BinaryHeader:
    """CloudEvents percent-encodes HTTP headers. A value with a bare quote was not encoded, and is left as it is."""
    return header_value(unquote_to_bytes(value)) if isinstance(value, str) and '"' not in value else value


def _attribute(event: dict[str, Any], name: str) -> Any:
    if isinstance(value := event.get(name), BinaryHeader):
        raise Invalid(f"The header of its CloudEvents attribute {name} {NOT_UTF8}.")
    return value


def _data(event: dict[str, Any]) -> Any:
    if encoded := event.get("data_base64") or event.get("bytes"):
        return _load(from_base64(encoded, "data"))
    if (data := event.get("data")) in (None, ""):
        raise LeftOut("other_event")
    return _load(data.encode()) if isinstance(data, str) else data


def _load(data: bytes) -> Any:
    """The logger does not pass on Content-Encoding, so gzip is recognised by its first bytes."""
    if data.startswith(_METRICS):
        raise LeftOut("other_event")
    return load_json_or_gzip(data)


def _is_other_reply(body: dict[str, Any]) -> bool:
    outputs = body.get("outputs")
    has_data = isinstance(outputs, list) and any(isinstance(one, dict) and "data" in one for one in outputs)
    if has_data or "predictions" in body:
        return False
    return body == {"status": "alive"} or any(keys <= body.keys() for keys in _OTHER_REPLIES)


def _metadata(metadata: Any) -> HeaderValues:
    """The caller's headers that the logger was told to pass on."""
    found = load_json(metadata.encode()) if metadata and isinstance(metadata, str) else metadata
    lists = require_map(found or {}, "map of metadata")
    return {name.lower(): str(values[0]) for name, values in lists.items() if isinstance(values, list) and values}


def _rows(body: dict[str, Any]) -> list[Any]:
    if isinstance(predictions := body.get("predictions"), list):
        return predictions
    outputs = body.get("outputs")
    if not isinstance(outputs, list) or not outputs:
        raise Invalid("The response has neither predictions (v1) nor outputs (v2).")
    columns = {str(require_map(tensor, "tensor").get("name")): _split(tensor) for tensor in outputs}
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
