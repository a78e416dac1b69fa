import os
import time
import tomllib
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

import click
import msgspec

from sidecar.errors import SidecarError
from sidecar.intake.native import parse_document
from sidecar.rules import limits
from sidecar.rules.messages import Refusal
from sidecar.rules.records import Origin
from sidecar.settings import load_settings

_RECORD_FIELDS = {"type", "event_time", "event_id", "policy_id", "policy_version", "definition"}


@click.group("policy")
def command() -> None:
    """Publish the policy versions that decisions name."""


@command.command("publish")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--id", "policy_id", help="The policy_id that decisions give. Default: the one in FILE.")
@click.option("--version", "policy_version", help="Their policy_version. Default: the one in FILE.")
@click.option("--config", type=click.Path(path_type=Path), envvar="SIDECAR_CONFIG", help="The settings, in TOML.")
@click.option("--url", help="Post to this HTTP intake instead, with any token in SIDECAR_HTTP__TOKEN.")
def publish(
    file: Path, policy_id: str | None, policy_version: str | None, config: Path | None, url: str | None
) -> None:
    """Publish FILE as a version of a policy, and exit 0 once it is stored.

    A .json or .toml file is the definition, or holds policy_id, policy_version and definition. Any other file, such as
    Rego or YAML, is published as text. Publishing the same version again does no harm.
    """
    record = _record(file, {"policy_id": policy_id, "policy_version": policy_version})
    if url:
        _post(url, record)
    elif config:
        from sidecar.operate.submit import submit

        submit(load_settings(config), [record])
    else:
        raise click.UsageError("give --config or --url")
    click.echo(f"Published version {str(record['policy_version'])!r} of {str(record['policy_id'])!r}.")


def _record(file: Path, names: dict[str, str | None]) -> dict[str, Any]:
    content = _read(file)
    is_record = isinstance(content.get("definition"), dict) and content.keys() <= _RECORD_FIELDS
    record = {
        "type": "policy",
        "event_time": time.time(),
        "definition": content["definition"] if is_record else content,
    }
    for (field, given), option in zip(names.items(), ("--id", "--version"), strict=True):
        inside = content.get(field)
        if given is None and inside is None:
            raise SidecarError(f"{file} has no {field}: give {option}")
        if given is not None and inside is not None and given != str(inside):
            raise SidecarError(f"{option} is {given!r}, but {file} has {field} {inside!r}")
        record[field] = inside if given is None else given
    checked = parse_document(record, Origin(str(file), -1, 1), datetime.now(UTC), None)
    if isinstance(checked, Refusal):
        raise SidecarError(f"{file} cannot be published. {checked.detail}")
    return record


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as stream:  # Line ends must not make two versions differ.
            text = stream.read(limits.RECORD_BYTES + 1)
        if len(text) > limits.RECORD_BYTES:
            raise ValueError(f"it is over {limits.RECORD_BYTES} bytes: publish its address and digest instead")
        if not text.strip():
            raise ValueError("it is empty")
        if file.suffix.lower() == ".json":
            return msgspec.json.decode(text, type=dict[str, Any])
        if file.suffix.lower() != ".toml":
            return {"text": text}
        if max(map(len, text.split("\n"))) > 10_000:  # Dotted keys cost quadratic time and memory.
            raise ValueError("a line is over 10000 characters")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise SidecarError(f"cannot read {file}: save it as UTF-8") from None
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise SidecarError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None


def _post(url: str, record: dict[str, Any]) -> None:
    from sidecar.client.transports import EncodedRecord, HttpTransport, TooLarge

    try:
        transport = HttpTransport(url, os.environ.get("SIDECAR_HTTP__TOKEN"))
        refusals = transport.send([EncodedRecord("policy", msgspec.json.encode(record))])
    except (OSError, ValueError, HTTPException, TooLarge) as error:
        raise SidecarError(f"cannot publish to --url: {error}") from None
    if refusals:
        raise SidecarError(f"the policy was quarantined as {refusals[0]}")
