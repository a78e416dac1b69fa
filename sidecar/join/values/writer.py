"""Compresses encoded entities for the store, and keeps the dictionaries in step with what they look like.

The decisions of one path are a *group*, and so are its cases. Each group has its own dictionary. A new one goes into
the same changes as the first value that needs it, so the two are stored together or not at all.
"""

from collections.abc import Iterable

from sidecar.join.values import layout
from sidecar.join.values.dictionaries import Compress, better_dictionary, compressor
from sidecar.join.values.layout import NO_DICTIONARY, UNCOMPRESSED, Positions
from sidecar.join.values.reader import Get
from sidecar.rules.entities import CASE, DECISION

SAMPLE_VALUES = 192
_SAMPLE_BYTES = 768 << 10
_LARGEST_SAMPLED_BYTES = 32 << 10
_STRIDE_AFTER_RESTART, _LONGEST_STRIDE = 16, 1024


class _Group:
    """A dictionary in use, and the sample from which its successor may be trained."""

    def __init__(self, name: bytes, tag: bytes, compress: Compress) -> None:
        self.name, self.tag, self.compress = name, tag, compress
        self.prefix = name + b"\0"
        self.sample: dict[bytes, bytes] = {}
        self.sample_bytes = 0
        self.stride = self.countdown = 1 if tag == NO_DICTIONARY else _STRIDE_AFTER_RESTART
        """One value in `stride` is sampled. It grows with each training, which so takes ever less of the CPU."""


class ValueWriter:
    """It is for one partition. Save what `pack` returns before calling it again, or else make a new writer."""

    def __init__(self, get: Get, *, compresses: bool = True) -> None:
        self._get, self._compresses = get, compresses
        self._groups: dict[bytes, _Group] = {}
        self._without_dictionary = compressor(None)
        self.keys_added = 0
        """How many keys of its own the last `pack` added to the store."""

    def pack(self, entities: Iterable[tuple[bytes, bytes | None, Positions | None]]) -> dict[bytes, bytes | None]:
        """The values to store for these keys, encoded entities and positions, with any new dictionary.

        Each call of zstd releases the GIL, which is costly in the midst of other work, so a batch is done together.
        """
        values: dict[bytes, bytes | None] = {}
        group, compresses, self.keys_added = None, self._compresses, 0
        for key, encoded, positions in entities:
            if encoded is None or positions is None:
                values[key] = None
            elif not compresses:
                values[key] = layout.wrap(UNCOMPRESSED, encoded, positions)
            elif key[0] == DECISION or key[0] == CASE:
                if group is None or not key.startswith(group.prefix):
                    group = self._groups.get(name := key[: key.index(0)]) or self._open_group(name)
                values[key] = layout.wrap(group.tag, group.compress(encoded), positions)
                group.countdown -= 1
                if not group.countdown:
                    self._sample(group, key, encoded, values)
            else:
                values[key] = layout.wrap(NO_DICTIONARY, self._without_dictionary(encoded), positions)
        return values

    def _open_group(self, name: bytes) -> _Group:
        if (choice := self._get([layout.choice_key(name)])[0]) is None:
            group = _Group(name, NO_DICTIONARY, self._without_dictionary)
        else:
            tag = layout.envelope_of(choice).body
            dictionary = layout.unwrap_dictionary(tag, self._get([layout.dictionary_key(tag)])[0])
            group = _Group(name, tag, compressor(dictionary))
        return self._groups.setdefault(name, group)

    def _sample(self, group: _Group, key: bytes, encoded: bytes, values: dict[bytes, bytes | None]) -> None:
        group.countdown = group.stride
        if len(encoded) > _LARGEST_SAMPLED_BYTES:
            return
        group.sample_bytes += len(encoded) - len(group.sample.get(key, b""))
        group.sample[key] = encoded
        if len(group.sample) == SAMPLE_VALUES or group.sample_bytes > _SAMPLE_BYTES:
            if content := better_dictionary(list(group.sample.items()), group.compress):
                self._adopt(group, content, values)
            group.sample, group.sample_bytes, group.stride = {}, 0, min(4 * group.stride, _LONGEST_STRIDE)

    def _adopt(self, group: _Group, content: bytes, values: dict[bytes, bytes | None]) -> None:
        tag, stored = layout.wrap_dictionary(content)
        key = layout.dictionary_key(tag)
        # Two dictionaries can get the same tag by chance, and the first must never be overwritten.
        if tag in (UNCOMPRESSED, NO_DICTIONARY) or key in values or self._get([key])[0] is not None:
            return
        values[key], values[layout.choice_key(group.name)] = stored, layout.wrap(UNCOMPRESSED, tag)
        self.keys_added += 2 if group.tag == NO_DICTIONARY else 1
        group.tag, group.compress = tag, compressor(layout.unwrap_dictionary(tag, stored))
