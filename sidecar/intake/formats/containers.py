"""Avro container files, a block at a time. fastavro's own reader would decompress a block of any size."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import cramjam

from sidecar.intake.formats import schemas
from sidecar.intake.formats.avro import Schema
from sidecar.parsing.bounded import check_size
from sidecar.parsing.faults import TooLarge, Undecodable
from sidecar.rules import limits

MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_PAST_LIMIT = limits.DECOMPRESSED_BYTES + 1
_DAMAGED = "the Avro file is damaged or cut short"


def records(stream: IO[bytes], as_json: Callable[[Schema, Any], Any] = schemas.as_json) -> Iterator[Any]:
    """Yield each record. Damage raises a `Fault` and ends the file, since Avro has no next line to carry on from."""
    _exactly(stream, len(MAGIC))
    header = _header(stream)
    schema, sync = Schema(header.get(b"avro.schema", b"")), _exactly(stream, _SYNC_BYTES)
    codec = header.get(b"avro.codec", b"null").decode(errors="replace")
    while first := stream.read(1):
        count, data = _long(stream, first), check_size(_decompress(codec, _exactly(stream, _long(stream))))
        if _exactly(stream, _SYNC_BYTES) != sync or not 0 <= count <= len(data):
            raise Undecodable(_DAMAGED)
        block = _LimitedRecord(data) if len(data) > limits.RECORD_BYTES else io.BytesIO(data)
        for _ in range(count):
            if isinstance(block, _LimitedRecord):
                block.end = block.tell() + limits.RECORD_BYTES
            yield as_json(schema, schema.read(block))
        if block.tell() != len(data):
            raise Undecodable(_DAMAGED)


class _LimitedRecord(io.BytesIO):
    """Stops one record from taking up a whole block, which once decoded could fill the memory."""

    end = 0

    def read(self, size: int | None = -1, /) -> bytes:
        if self.tell() > self.end:
            raise TooLarge(f"a record is over {limits.RECORD_BYTES} bytes")
        return super().read(size)


def _header(stream: IO[bytes]) -> dict[bytes, bytes]:
    header, entries = {}, 0
    while count := _long(stream):
        if count < 0:
            _long(stream)
        if (entries := entries + abs(count)) > 1000:
            raise Undecodable(_DAMAGED)
        for _ in range(abs(count)):
            name, value = _exactly(stream, _long(stream)), _exactly(stream, _long(stream))
            if name in (b"avro.schema", b"avro.codec"):
                header[name] = value
    return header


def _long(stream: IO[bytes], first: bytes = b"") -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte, first = (first or _exactly(stream, 1))[0], b""
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1)
    raise Undecodable(_DAMAGED)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if size >= _PAST_LIMIT:
        raise TooLarge(f"a block of the Avro file is over {limits.DECOMPRESSED_BYTES} bytes")
    if size < 0 or len(data := stream.read(size)) < size:
        raise Undecodable(_DAMAGED)
    return data


def _decompress(codec: str, data: bytes) -> bytes:
    """Decompress a block, stopping one byte past the limit so that the caller can tell that it is too large."""
    try:
        match codec:
            case "null":
                return data
            case "deflate":
                return zlib.decompressobj(-15).decompress(data, _PAST_LIMIT)
            case "bzip2":
                return bz2.BZ2Decompressor().decompress(data, _PAST_LIMIT)
            case "xz":
                return lzma.LZMADecompressor(memlimit=256 << 20).decompress(data, _PAST_LIMIT)
            case "snappy":
                if cramjam.snappy.decompress_raw_len(data[:-4]) >= _PAST_LIMIT:
                    return bytes(_PAST_LIMIT)
                block = bytes(cramjam.snappy.decompress_raw(data[:-4]))
                if zlib.crc32(block).to_bytes(4) != data[-4:]:
                    raise Undecodable(_DAMAGED)
                return block
            case "zstandard":
                room = bytearray(_PAST_LIMIT)
                return bytes(memoryview(room)[: cramjam.zstd.decompress_into(data, room)])
    except (OSError, EOFError, zlib.error, lzma.LZMAError, cramjam.DecompressionError):
        raise Undecodable(f"{_DAMAGED}, or has a block of over {limits.DECOMPRESSED_BYTES} bytes") from None
    raise Undecodable(f"the Avro codec {codec[:40]!r} is not supported: use deflate, snappy or zstandard")
