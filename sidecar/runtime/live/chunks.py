"""The internal log: messages packed into numbered chunks, each carrying its sender's marks.

A mark is a tick up to which the sender has finished a step. An outcome that names only a case takes three hops
(intake to decision, decision to case, case to decision), so time takes the same three before a deadline fires.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from sidecar.errors import require_format
from sidecar.join.routing import EncodedMessage, decode_message, encode_message, key_of
from sidecar.rules.limits import WRITTEN_BYTES
from sidecar.rules.messages import Refusal
from sidecar.rules.ticks import BEGINNING

FORMAT = 2
_MAX_BYTES = 1 << 20
_EXCERPT_BYTES = 4096


class Watermarks(Struct, array_like=True, frozen=True):
    read: int = BEGINNING
    """It has forwarded every record of its inputs."""
    told: int = BEGINNING
    """Its decisions have told their cases of those records."""
    answered: int = BEGINNING
    """Its cases have answered."""


class Chunk(Struct, array_like=True):
    format: int
    sender: int
    number: int
    """Counts from 1 for each pair of partitions, so that a repeat or a hole is seen whatever the consumer does."""
    version: int
    """Of the rules that the sender had."""
    marks: Watermarks
    """They hold once this chunk has been applied."""
    messages: list[Raw]
    keys: list[bytes] = []
    """Of each message, so that the state can be fetched before they are decoded."""


class _Stamp(Struct, array_like=True):
    format: int


_encode = msgspec.msgpack.Encoder().encode


def decode_chunk(value: bytes) -> Chunk:
    require_format("the internal log", msgspec.msgpack.decode(value, type=_Stamp).format, FORMAT)
    chunk = msgspec.msgpack.decode(value, type=Chunk)
    chunk.keys = chunk.keys or [key_of(decode_message(message)) for message in chunk.messages]  # They are optional.
    return chunk


def encode_chunks(
    sender: int, sent: int, version: int, before: Watermarks, after: Watermarks, letters: Iterable[EncodedMessage]
) -> list[bytes]:
    """The chunks that follow number `sent`. Only the last carries the new marks.

    The letters for one key are put together, and keep their order.
    """
    parts = list(_parts(sorted(letters, key=itemgetter(0))))
    chunks = []
    for count, part in enumerate(parts, 1):
        marks = after if count == len(parts) else before
        messages, keys = [Raw(message) for _, message in part], [key for key, _ in part]
        chunks.append(_encode(Chunk(FORMAT, sender, sent + count, version, marks, messages, keys)))
    return chunks


def _parts(letters: list[EncodedMessage]) -> Iterator[list[EncodedMessage]]:
    if (size := sum(map(len, chain.from_iterable(letters)))) <= _MAX_BYTES:
        yield letters
    elif len(letters) == 1:
        yield letters if size <= WRITTEN_BYTES else [_excerpt(*letters[0])]
    else:
        yield from _parts(letters[: len(letters) // 2])
        yield from _parts(letters[len(letters) // 2 :])


def _excerpt(key: bytes, encoded: bytes) -> EncodedMessage:
    """Only a refusal can be so large. A record takes 6 MiB at most with its original, and a case's message 5 MiB."""
    refusal = decode_message(encoded)
    assert type(refusal) is Refusal
    return key, encode_message(
        replace(refusal, raw=refusal.raw[:_EXCERPT_BYTES], detail=refusal.detail[:_EXCERPT_BYTES])
    )
