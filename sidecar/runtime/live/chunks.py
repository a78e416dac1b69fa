"""The internal log: messages packed into numbered chunks, each carrying its sender's watermarks.

An outcome that names only a case takes three hops to its label: from the intake to the decision, which joins its
case, which assigns the outcome. Time takes the same three hops, as watermarks, so no deadline overtakes a record.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from sidecar.errors import require_format
from sidecar.join.routing import decode_message, encode_message
from sidecar.rules.limits import EXCERPT_BYTES, WRITTEN_BYTES
from sidecar.rules.messages import EncodedMessage, Refusal
from sidecar.rules.ticks import BEGINNING

FORMAT = 2
_MAX_BYTES = 1 << 20


class Watermarks(Struct, array_like=True, frozen=True):
    """For example, if one partition has read its inputs only to 09:00, no deadline after 09:00 fires anywhere."""

    input: int = BEGINNING
    """The sender has forwarded every record that reached its inputs up to this tick."""
    decisions: int = BEGINNING
    """Its decisions have applied every partition's records up to this tick, and sent word to their cases."""
    cases: int = BEGINNING
    """Its cases have applied all of that word, and assigned their outcomes. The lowest of these is the clock."""

    def raised_to(self, other: "Watermarks", floor: int = BEGINNING) -> "Watermarks":
        """Chunks and announcements both bring watermarks, and either may be the newer."""
        return Watermarks(
            max(self.input, other.input, floor),
            max(self.decisions, other.decisions, floor),
            max(self.cases, other.cases, floor),
        )


class Chunk(Struct, array_like=True):
    format: int
    sender: int
    number: int
    """Counts from 1 for each pair of partitions, so that a repeat or a hole is seen whatever the consumer does."""
    version: int
    """The version of the rules that the sender had."""
    watermarks: Watermarks
    """They hold once this chunk has been applied."""
    messages: list[Raw]
    keys: list[bytes]
    """The key of each message, so that the state can be fetched before they are decoded."""


class _FormatVersion(Struct, array_like=True):
    format: int


_encode = msgspec.msgpack.Encoder().encode


def decode_chunk(value: bytes) -> Chunk:
    require_format("the internal log", msgspec.msgpack.decode(value, type=_FormatVersion).format, FORMAT)
    return msgspec.msgpack.decode(value, type=Chunk)


def encode_chunks(
    sender: int, sent: int, version: int, before: Watermarks, after: Watermarks, messages: Iterable[EncodedMessage]
) -> list[bytes]:
    """The chunks that follow number `sent`. Only the last carries the new watermarks.

    The messages for one key are put together, and keep their order.
    """
    parts = list(_parts(sorted(messages, key=itemgetter(0))))
    chunks = []
    for count, part in enumerate(parts, 1):
        watermarks = after if count == len(parts) else before
        bodies, keys = [Raw(message) for _, message in part], [key for key, _ in part]
        chunks.append(_encode(Chunk(FORMAT, sender, sent + count, version, watermarks, bodies, keys)))
    return chunks


def _parts(messages: list[EncodedMessage]) -> Iterator[list[EncodedMessage]]:
    if (size := sum(map(len, chain.from_iterable(messages)))) <= _MAX_BYTES:
        yield messages
    elif len(messages) == 1:
        yield messages if size <= WRITTEN_BYTES else [_excerpt(*messages[0])]
    else:
        yield from _parts(messages[: len(messages) // 2])
        yield from _parts(messages[len(messages) // 2 :])


def _excerpt(key: bytes, encoded: bytes) -> EncodedMessage:
    """Only a refusal can be so large. A record takes 6 MiB at most with its original, and a case's message 5 MiB."""
    refusal = decode_message(encoded)
    assert type(refusal) is Refusal
    return (
        key,
        encode_message(replace(refusal, raw=refusal.raw[:EXCERPT_BYTES], detail=refusal.detail[:EXCERPT_BYTES])),
    )
