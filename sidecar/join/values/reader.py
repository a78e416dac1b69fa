"""Reads stored values of any format, and fetches the dictionaries that they name."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import DecodeError
from zstandard import ZstdDecompressor, ZstdError

from sidecar.join.values import layout
from sidecar.join.values.layout import DECODERS, FRAMES, NO_DICTIONARY, TAG_BYTES, UNCOMPRESSED, DamagedState

Get = Callable[[Sequence[bytes]], Sequence[bytes | None]]
"""Reads keys from the store that the values come from."""
_DECOMPRESSORS_KEPT = 32


class ValueReader:
    """It is for one partition's store, and one thread at a time."""

    def __init__(self, get: Get) -> None:
        self._get = get
        self._decompressors: dict[bytes, Callable[[bytes], bytes]] = {}

    def unpack(self, key: bytes, value: bytes) -> Any:
        """The entity in a stored value."""
        try:
            return DECODERS[key[0]](self.expand(key, value))
        except DecodeError:
            raise DamagedState("a value cannot be decoded") from None

    def expand(self, key: bytes, value: bytes) -> bytes:
        """The encoded entity in a stored value."""
        if layout.is_format_1(value):
            return layout.expand_format_1(key, value)
        decompress = self._decompressors.get(tag := value[:TAG_BYTES]) or self._add_decompressor(tag)
        try:
            return decompress(layout.envelope_of(value).body)
        except ZstdError:
            raise DamagedState("a value cannot be expanded") from None

    def _add_decompressor(self, tag: bytes) -> Callable[[bytes], bytes]:
        decompress: Callable[[bytes], bytes]
        if tag == UNCOMPRESSED:
            decompress = bytes
        elif tag == NO_DICTIONARY:
            decompress = ZstdDecompressor(format=FRAMES).decompress
        else:
            dictionary = layout.unwrap_dictionary(tag, self._get([layout.dictionary_key(tag)])[0])
            decompress = ZstdDecompressor(dictionary, format=FRAMES).decompress
        if len(self._decompressors) == _DECOMPRESSORS_KEPT:
            del self._decompressors[next(iter(self._decompressors))]
        self._decompressors[tag] = decompress
        return decompress
