"""`[kafka.librdkafka]` and `[kafka.aiokafka]`: settings that are passed on to a client. No error repeats a value."""

import inspect
import json
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from sidecar.settings.base import Section

_GUARANTEES = "the sidecar's guarantees depend on it"
_RESERVED = {
    r"bootstrap\..*|metadata\.broker\.list|security\..*|(enable\.)?sasl\..*|https\..*|enable\.ssl\..*"
    r"|ssl\.(?!key\.password$)(ca|certificate|key|keystore)[._].*": (
        "both clients must connect alike, so use the keys of [kafka]"
    ),
    r"debug|log.*|statistics\..*": "its output could hold secrets, and would pile up unread",
    # Whole families, so that aliases and the keys of later releases are refused too.
    r"(acks|allow|api|auto|batch|check|compression|consume|default|delivery|enable(?!\.metrics\.push$)|fetch|group"
    r"|heartbeat|internal|isolation|linger|max|message|offset|partition|partitioner|plugin|produce|queue|queued"
    r"|queuing|receive|reconnect|retries|retry|session|share|sticky|test|transaction|transactional)(\..*)?"
    r"|broker\.version\..*|request\.required\.acks|socket\.timeout\.ms|topic\.(?!metadata\.).*|.*_.*": _GUARANTEES,
}


def _table(value: object) -> object:
    """In the environment, a table is written as JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError("write it as a table, or in the environment as a JSON object") from None


def _dotted(table: dict[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads `client.rack = "a"` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif isinstance(value, str | int | float):
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)
        else:
            raise ValueError(f"the value of {prefix}{key} must be text, a number or a boolean")


def _flat(value: object) -> object:
    table = _table(value)
    return dict(_dotted(table)) if isinstance(table, dict) else table


def _librdkafka_takes(options: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for key, value in options.items():
        from confluent_kafka import KafkaException, Producer

        for pattern, reason in _RESERVED.items():
            if re.fullmatch(pattern, key):
                raise ValueError(f"the key {key} cannot be set: {reason}")
        try:
            Producer({key: value.get_secret_value(), "log_level": 0})  # It has no broker, so it connects to nothing.
        except (KafkaException, ValueError):
            raise ValueError(f"librdkafka has no key {key}, or does not take its value") from None
    return options


class AiokafkaOptions(Section):
    client_id: str | None = None
    client_rack: str | None = None
    connections_max_idle_ms: int | None = Field(default=None, ge=1000)
    metadata_max_age_ms: int | None = Field(default=None, ge=1000)
    request_timeout_ms: int | None = Field(default=None, ge=1000)
    retry_backoff_ms: int | None = Field(default=None, ge=1, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _refuse_the_consumers_other_keys(cls, value: object) -> object:
        table = _table(value)
        if isinstance(table, dict) and (others := table.keys() - cls.model_fields.keys()):
            from aiokafka import AIOKafkaConsumer

            if reserved := others & inspect.signature(AIOKafkaConsumer).parameters.keys():
                raise ValueError(f"the key {min(reserved)} cannot be set: {_GUARANTEES}, or [kafka] sets it")
        return table


LibrdkafkaOptions = Annotated[dict[str, SecretStr], BeforeValidator(_flat), AfterValidator(_librdkafka_takes)]
SaslExtensions = Annotated[
    dict[Annotated[str, Field(pattern=r"^[A-Za-z]+$")], Annotated[str, Field(pattern=r"^[ -~]+$")]],
    BeforeValidator(_table),
]
"""The names and values of SASL extensions, in the characters that RFC 7628 allows."""
