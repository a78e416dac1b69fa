"""The bytes of a stored value, and of a stored dictionary.

A value is a tag of three bytes, which says how its body is compressed, and then an `Envelope`. A value of format 1 is
an LZ4 block. The fourth byte tells them apart: it starts the envelope, or is the highest byte of the block's length.
"""

import msgspec
import zstandard
from cramjam import DecompressionError, lz4
from msgspec import Struct
from xxhash import xxh3_64_digest

from sidecar.errors import SidecarError
from sidecar.rules.entities import KINDS, Wait
from sidecar.rules.ticks import NEVER

UNCOMPRESSED, NO_DICTIONARY = b"\0\0\0", b"\0\0\1"
"""Any other tag names a dictionary, and is the start of a digest of its content."""
TAG_BYTES = 3
FRAMES = zstandard.FORMAT_ZSTD1_MAGICLESS

Positions = tuple[int, tuple[Wait, ...]]
"""An entity's `deadline_position()` and `waits`. This is a plain tuple because one is made twice for every change."""


class Envelope(Struct, array_like=True, gc=False):
    """The entity's places in the index stay outside the body, so that a restore needs no dictionary."""

    deadline_position: int | None
    """None stands for `NEVER`, which is common and would take nine bytes."""
    waits: tuple[Wait, ...]
    body: bytes


class DamagedState(SidecarError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"the stored state is damaged: {fault}. On Kafka, delete the sidecar's keys in the store, and the workers "
            "restore them from the changelog. For an embedded sidecar, restore its folder from a backup"
        )


encode = msgspec.msgpack.Encoder().encode
DECODERS = {first_byte: msgspec.msgpack.Decoder(kind).decode for first_byte, kind in KINDS.items()}
"""The decoder of each kind of entity, by the first byte of its key."""
_ENVELOPE_START = encode(Envelope(0, (), b""))[:1]
_decode_envelope = msgspec.msgpack.Decoder(Envelope).decode


def wrap(tag: bytes, body: bytes, positions: Positions = (0, ())) -> bytes:
    position, waits = positions
    return tag + encode((None if position == NEVER else position, waits, body))


def envelope_of(value: bytes) -> Envelope:
    try:
        return _decode_envelope(value[TAG_BYTES:])
    except msgspec.DecodeError:
        raise DamagedState("a value cannot be decoded") from None


def is_format_1(value: bytes) -> bool:
    return value[TAG_BYTES : TAG_BYTES + 1] != _ENVELOPE_START


def expand_format_1(key: bytes, value: bytes) -> bytes:
    """The encoded entity in a value of format 1."""
    try:
        return bytes(lz4.decompress_block(value))
    except DecompressionError:
        raise DamagedState("a value cannot be expanded") from None


def positions_of(key: bytes, value: bytes) -> Positions:
    if is_format_1(value):
        entity = DECODERS[key[0]](expand_format_1(key, value))
        return entity.deadline_position(), entity.waits
    envelope = envelope_of(value)
    return NEVER if envelope.deadline_position is None else envelope.deadline_position, envelope.waits


def dictionary_key(tag: bytes) -> bytes:
    """What is stored under this key never changes and is never deleted."""
    return b"z#" + tag


def choice_key(group: bytes) -> bytes:
    """Under this key is the tag of the dictionary for new values of one group, such as a path's decisions."""
    return b"z" + group


def dictionary_needed(value: bytes | None) -> bytes | None:
    """The key of the dictionary without which this value cannot be read, if there is one."""
    if value is None or is_format_1(value) or value[:TAG_BYTES] in (UNCOMPRESSED, NO_DICTIONARY):
        return None
    return dictionary_key(value[:TAG_BYTES])


def wrap_dictionary(content: bytes) -> tuple[bytes, bytes]:
    """A dictionary's tag, and the value to store under its `dictionary_key`."""
    digest = xxh3_64_digest(content)
    return digest[:TAG_BYTES], wrap(UNCOMPRESSED, digest + content)


def unwrap_dictionary(tag: bytes, stored: bytes | None) -> zstandard.ZstdCompressionDict:
    """The content is checked, since with any other zstd could expand a value to wrong records without an error."""
    if stored is None:
        raise DamagedState(f"the compression dictionary {tag.hex()} is missing")
    content = envelope_of(stored).body[8:]
    if wrap_dictionary(content) != (tag, stored):
        raise DamagedState(f"the compression dictionary {tag.hex()} does not match its checksum")
    return zstandard.ZstdCompressionDict(content)
