"""A stream of the ledger as JSON Lines. A folder stores this form, and the topics and the archive are read into it."""

import os
from collections.abc import Iterable, Iterator

import msgspec

from sidecar.errors import SidecarError
from sidecar.parsing.bounded import without_bom
from sidecar.rules.ledger import FORMAT, Output, to_json

_BLOCK_BYTES = 1 << 20
_LINE_BYTES = 32 << 20


def retraction(key: bytes) -> bytes:
    """The line that stands for a tombstone of the training topic, whose key is `[path, decision_id, target]`."""
    path, decision_id, target = msgspec.json.decode(key)
    return to_json({"path": path, "decision_id": decision_id, "target": target, "retracted": True, "format": FORMAT})


def lines_of(outputs: Iterable[Output]) -> dict[str, bytes]:
    """The bytes to append to each stream's file for these outputs."""
    lines: dict[str, list[bytes]] = {}
    for stream, key, value in outputs:
        lines.setdefault(stream, []).append(retraction(key) if value is None else value)
    return {stream: b"\n".join([*values, b""]) for stream, values in lines.items()}


def read_lines(name: str, descriptor: int, size: int) -> Iterator[bytes]:
    """The lines in the first `size` bytes. It does not move the file's position, so readings may overlap."""
    head = os.pread(descriptor, 3, 0)
    start = len(head) - len(without_bom(head))
    rest = b""
    for at in range(start, size, _BLOCK_BYTES):
        *whole, rest = (rest + os.pread(descriptor, min(_BLOCK_BYTES, size - at), at)).split(b"\n")
        yield from whole
        if len(rest) > _LINE_BYTES:
            raise SidecarError(f"{name} has a line of over {_LINE_BYTES} bytes")
    if rest:
        yield rest
