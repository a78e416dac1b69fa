"""What an input does to a message before its fields are mapped. By default, nothing."""

import base64
from typing import Any

from sidecar.intake.formats.messages import Decoder
from sidecar.intake.message import HeaderValues, Message
from sidecar.parsing.faults import Invalid, Undecodable
from sidecar.settings.inputs import InputSettings


class System:
    def __init__(self, settings: InputSettings) -> None:
        self.settings = settings

    def needs_header(self, header: str) -> bool:
        """Whether it needs this header, besides those that the mapping names."""
        return False

    def skips(self, headers: HeaderValues) -> bool:
        """Whether the headers alone show that the message gives no record."""
        return False

    def decode(self, data: bytes, decoder: Decoder) -> Any:
        return decoder.decode(data)

    def unwrap(self, message: Message) -> bool:
        """Unwrap the message in place. False if it gives no record; a `Fault` if it is not what the system sends."""
        return True


def require_map(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"It has no {what}: check the input's format.")
    return value


def from_base64(text: Any, what: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise Undecodable(f"Its {what} is not base64.") from None
