"""Reads the settings, and says in one line which key is wrong."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sidecar.errors import SidecarError
from sidecar.settings.model import Settings

_MAX_BYTES = 1 << 20
_MAX_LINE = 10_000  # TOML's dotted keys cost quadratic time and memory.
_PREFIX = "SIDECAR_"
_PLAINER = {"extra_forbidden": "unknown key", "missing": "this key is required", "tuple_type": "write it as a list"}


def load_settings(file: Path | str) -> Settings:
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SidecarError(f"cannot read the settings in {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SidecarError(f"{file}: save the settings as UTF-8") from None
    return parse_settings(text, os.environ, Path(file))


def parse_settings(text: str, environment: Mapping[str, str] | None = None, file: Path = Path("settings")) -> Settings:
    if len(text) > _MAX_BYTES or any(len(line) > _MAX_LINE for line in text.split("\n")):
        raise SidecarError(f"{file}: settings can be {_MAX_BYTES} characters at most, and {_MAX_LINE} to a line")
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SidecarError(f"{file} is not valid TOML: {error}") from None
    _overlay(tables, environment or {})
    try:
        return Settings.model_validate(tables, context={"folder": file.parent})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the more useful of the two.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise SidecarError(f"{file}: " + "; ".join(map(_describe, faults[:5]))) from None


def _overlay(tables: dict[str, Any], environment: Mapping[str, str]) -> None:
    """`SIDECAR_KAFKA__BOOTSTRAP` sets `bootstrap` in `[kafka]`."""
    for variable, value in environment.items():
        section, _, key = variable.removeprefix(_PREFIX).lower().partition("__")
        if variable.startswith(_PREFIX) and key and value and isinstance(tables.setdefault(section, {}), dict):
            tables[section][key] = value


def _describe(fault: ErrorDetails) -> str:
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "value_error":  # One of our own validators raised it.
        message = str(fault["ctx"]["error"])
    else:
        message = _PLAINER.get(fault["type"], fault["msg"])
    return f"{key}: {message[:1].lower()}{message[1:]}" if key else message
