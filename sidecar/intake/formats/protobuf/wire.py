"""What can be read of Protobuf without a schema: lengths, message indexes, and where each field starts and ends."""

from collections.abc import Iterator
from itertools import count, islice
from typing import IO, NamedTuple

from sidecar.parsing.faults import TooLarge, Undecodable
from sidecar.rules import limits

VARINT, FIXED64, LENGTH, START_GROUP, END_GROUP, FIXED32 = range(6)
_FIXED_BYTES = {FIXED64: 8, FIXED32: 4, START_GROUP: 0, END_GROUP: 0}
_VARINT_BYTES = 10
_SAMPLED_FIELDS = 100
DAMAGED = "It is not Protobuf, or is damaged or cut short."
_NOT_DELIMITED = (
    "it is cut short, or its messages are not each preceded by their length (for a file that is one message, "
    "use `sidecar check --message`)"
)


class Field(NamedTuple):
    number: int
    wire_type: int
    whole: memoryview
    payload: memoryview


def fields(data: bytes | memoryview) -> Iterator[Field]:
    """Each field of a message, without looking inside it. Raises `Undecodable` on reaching damage."""
    view, end = memoryview(data), 0
    while (start := end) < len(view):
        tag, inner = _varint(view, start)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type > FIXED32:
            raise Undecodable(DAMAGED)
        if wire_type == VARINT:
            end = _varint(view, inner)[1]
        else:
            size, inner = _varint(view, inner) if wire_type == LENGTH else (_FIXED_BYTES[wire_type], inner)
            end = inner + size
        if end > len(view):
            raise Undecodable(DAMAGED)
        yield Field(number, wire_type, view[start:end], view[inner:end])


def looks_like_a_message(data: bytes) -> bool:
    """Whether the bytes fall into fields, and are not plain text. It is a guess, good only for a hint."""
    try:
        found = {field.wire_type for field in islice(fields(data), _SAMPLED_FIELDS)}
    except Undecodable:
        return False
    is_binary = any(byte < 0x20 and byte not in b"\t\r\n" for byte in data[:4096])
    return is_binary and bool(found) and found.isdisjoint([START_GROUP, END_GROUP])


def split_indexes(payload: bytes) -> tuple[tuple[int, ...], bytes]:
    """Split what follows Confluent's prefix into the message indexes and the message.

    The indexes lead to the type in its .proto file: (1, 0) is the first type inside the second. They and their count
    are zigzag varints, and a count of 0 is short for (0,).
    """
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        number, at = _varint(payload, at)
        if number % 2 or len(numbers) > limits.NESTING:
            raise Undecodable("It has no message indexes after its schema id, so it is not Confluent's Protobuf.")
        numbers.append(number // 2)
    return tuple(numbers[1:]) or (0,), payload[at:]


def delimited(stream: IO[bytes]) -> Iterator[bytes]:
    """The messages of a file in which each follows its length. Damage raises a `Fault`, as no message follows it."""
    for number in count(1):
        if not (length := stream.read(1)):
            return
        while length[-1] >= 0x80:
            if len(length) == _VARINT_BYTES or not (more := stream.read(1)):
                raise Undecodable(f"at message {number} {_NOT_DELIMITED}")
            length += more
        if (size := _varint(length, 0)[0]) > limits.DECOMPRESSED_BYTES:
            raise TooLarge(f"message {number} is over {limits.DECOMPRESSED_BYTES} bytes, or {_NOT_DELIMITED}")
        if len(message := stream.read(size)) < size:
            raise Undecodable(f"at message {number} {_NOT_DELIMITED}")
        yield message


def _varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    number = 0
    for place, byte in enumerate(data[at : at + _VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, at + place + 1
    raise Undecodable(DAMAGED)
