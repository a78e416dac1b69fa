"""Packs a load's items into numbered blocks, and unpacks them for the join."""

import secrets
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw, Struct

from sidecar.errors import require_format
from sidecar.intake.privacy import Privacy
from sidecar.join.loads import Commit, Load
from sidecar.join.routing import encode_message
from sidecar.join.store import FORMAT
from sidecar.rules import limits, ticks
from sidecar.rules.messages import Item, Refusal

_ITEMS, _BYTES = 1000, 512 << 10


class _Block(Struct, array_like=True):
    format: int
    number: int
    items: Raw


_decode_items = msgspec.msgpack.Decoder(list[Item]).decode


class Packer:
    """Packs one load, and counts it for its commit."""

    def __init__(self, *, replaces: bool = False) -> None:
        self.id, self._replaces = secrets.token_hex(8), replaces
        self._records = self._blocks = 0

    def pack(self, items: Iterable[Item]) -> Iterator[bytes]:
        waiting: list[Raw] = []
        size = 0
        for item in items:
            if type(item) is Refusal and len(item.raw) + len(item.detail) > 2 * limits.RECORD_BYTES:
                item.raw, item.detail = item.raw[: limits.EXCERPT_BYTES], item.detail[: limits.EXCERPT_BYTES]
            encoded = encode_message(item)
            if waiting and (len(waiting) == _ITEMS or size + len(encoded) > _BYTES):
                yield self._block(waiting)
                waiting, size = [], 0
            waiting.append(Raw(encoded))
            size += len(encoded)
        if waiting:
            yield self._block(waiting)

    def commit(self, start: int, end: int) -> Commit:
        return Commit(FORMAT, self.id, self._records, self._blocks, start, end, self._replaces)

    def _block(self, items: list[Raw]) -> bytes:
        block = _Block(FORMAT, self._blocks, Raw(msgspec.msgpack.encode(items)))
        self._records += len(items)
        self._blocks += 1
        return msgspec.msgpack.encode(block)


def unpack(load: Load, value: bytes, privacy: Privacy) -> list[Item] | None:
    """The items of the load's next block, marked as its own. None if `value` is not that block.

    The sidecar's own privacy settings are applied, in case the command had fewer.
    """
    try:
        block = msgspec.msgpack.decode(value, type=_Block)
        require_format("a load", block.format, FORMAT)
        items = _decode_items(block.items)
    except msgspec.DecodeError:
        return None
    if block.number != load.blocks:
        return None
    items, now = list(map(privacy.apply, items)), ticks.time_of(load.tick)
    for item in items:
        item.loaded, item.recorded = load.tick, min(item.recorded, now)
    return items
