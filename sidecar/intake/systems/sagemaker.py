"""The files of SageMaker Model Monitor: captured invocations, and ground truth."""

import csv
import io
import re
from itertools import islice
from typing import Any

from sidecar.intake.mapping import RECORDS_PER_MESSAGE
from sidecar.intake.message import Message
from sidecar.intake.systems.base import System, from_base64, require_map
from sidecar.parsing.bounded import MAX_VALUES, load_json
from sidecar.parsing.cells import ValueParser
from sidecar.parsing.faults import Fault, Invalid, TooLarge, Undecodable

_FOLDERS = re.compile(r"(?:([^/]+)/([^/]+)/)?([0-9]{4})/([0-9]{2})/([0-9]{2})/([0-9]{2})/[^/]+\Z")


class Capture(System):
    def unwrap(self, message: Message) -> bool:
        line = require_map(message.body, "captureData")
        sides, event = (
            require_map(line.get("captureData"), "captureData"),
            require_map(line.get("eventMetadata"), "eventMetadata"),
        )
        if "endpointOutput" not in sides:
            raise Invalid("Only the request was captured: add Output to the endpoint's capture options.")
        output, message.untyped_rows = _payload(sides["endpointOutput"])
        folders = _folders(message)
        message.meta |= {
            "id": event.get("inferenceId") or event.get("eventId"),
            "time": event.get("inferenceTime"),
            "endpoint": folders and folders[1],
            "variant": folders and folders[2],
            "input": _request(sides.get("endpointInput")),
            "output": output,
            "rows": _rows(output),
        }
        return True


class GroundTruth(System):
    def unwrap(self, message: Message) -> bool:
        line = require_map(message.body, "groundTruthData")
        event, folders = require_map(line.get("eventMetadata"), "eventMetadata"), _folders(message)
        # Ground truth has no time of its own, so it takes the end of its folder's hour, which is never before the
        # decision that it is about.
        time = "{}-{}-{}T{}:59:59.999999Z".format(*folders.groups()[2:]) if folders else None
        message.meta |= {"id": event.get("eventId") or event.get("inferenceId"), "time": time}
        truth, message.untyped_rows = _payload(require_map(line.get("groundTruthData"), "groundTruthData"))
        message.meta["rows"] = _rows(truth)
        return True


def _folders(message: Message) -> re.Match[str] | None:
    return _FOLDERS.search(message.meta["source"][-1000:].replace("\\", "/"))


def _payload(side: Any) -> tuple[Any, bool]:
    """The data, and whether it is CSV. The content type is not trusted: JSON is often captured under another."""
    side = require_map(side, "captured data")
    data, encoding = side.get("data"), str(side.get("encoding")).upper()
    if not isinstance(data, str):
        return data, False
    payload = from_base64(data, "data") if encoding == "BASE64" else data.encode()
    if encoding == "JSON" or payload.lstrip().startswith((b"{", b"[")):
        return load_json(payload), False
    if payload.count(b",") > MAX_VALUES:
        raise TooLarge(f"Its data holds over {MAX_VALUES} values.")
    try:
        rows = islice(filter(None, csv.reader(io.StringIO(payload.decode(), newline=""))), RECORDS_PER_MESSAGE + 1)
        return [row[0].strip() if len(row) == 1 else [cell.strip() for cell in row] for row in rows], True
    except (ValueError, csv.Error):
        raise Undecodable("Its data is neither JSON nor CSV in UTF-8.") from None


def _request(side: Any) -> Any:
    """The captured request, or None if it is absent or unreadable, as an image is. The output is still of use."""
    try:
        data, is_csv = _payload(side)
    except Fault:
        return None
    return ValueParser().free_form(data) if is_csv else data


def _rows(data: Any) -> list[Any]:
    if isinstance(data, dict) and isinstance(data.get("predictions"), list):
        data = data["predictions"]
    if data is None or data == []:
        raise Invalid("Its data is empty.")
    return data if isinstance(data, list) else [data]
