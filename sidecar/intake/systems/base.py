"""What an input does to a message before its fields are mapped. By default, nothing."""

import base64
from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any

from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats.messages import Decoder
from sidecar.intake.mapping import Mapping
from sidecar.intake.message import HeaderValues, Message
from sidecar.parsing.faults import Invalid, Undecodable
from sidecar.rules.records import Outage
from sidecar.settings.inputs import InputSettings, RecordSettings


class System:
    needs_key = False
    """Whether it reads the Kafka key, even if the mapping does not."""

    def __init__(self, settings: InputSettings) -> None:
        self.settings = settings

    def mapping(
        self, record: RecordSettings, declared: DeclaredPaths, checks_values: bool, zone: tzinfo | None
    ) -> Mapping:
        return Mapping(self.settings, record, declared, checks_values)

    def needs_header(self, header: str) -> bool:
        """Whether it needs this header, besides those that the mapping names."""
        return False

    def skips(self, headers: HeaderValues) -> bool:
        """Whether the headers alone show that the message gives no record."""
        return False

    def check_empty(self) -> None:
        """Raises `LeftOut` if a message with no value is normal for this system."""

    def decode_key(self, data: bytes, decoder: Decoder) -> Any:
        return decoder.decode(data)

    def decode(self, data: bytes, decoder: Decoder) -> Any:
        return decoder.decode(data)

    def unwrap(self, message: Message) -> bool:
        """Unwrap the message in place. False if it gives no record; a `Fault` if it is not what the system sends."""
        return True

    def outages(self, message: Message, recorded: datetime | None) -> Iterable[tuple[str, Outage]]:
        """The outages, each with its path, that follow from refusing a message."""
        return ()


def require_map(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"It has no {what}: check the input's format.")
    return value


def from_base64(text: Any, what: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise Undecodable(f"Its {what} is not base64.") from None
