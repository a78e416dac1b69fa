"""A partition's list of every erased case. Each new decision is checked against it, so it is kept in memory."""

from xxhash import xxh3_64_digest

from sidecar.join.state import State
from sidecar.rules.context import Counts
from sidecar.rules.entities import ErasedCases, case_key

_KEYS = [b"e%02x" % bucket for bucket in range(256)]
"""The list is split into buckets by the first byte of a case's digest, so an erasure rewrites only a small part."""
_PAGE_BYTES = 64 << 10
"""A bucket continues under a further key once it has this size, so that no value grows with the list."""
_COUNT = ("erased_cases",)


class Erased:
    def __init__(self, state: State, levels: Counts) -> None:
        self._state, self._levels = state, levels
        self._buckets: list[bytes] = []

    def has(self, path: str, case_id: str) -> bool:
        if not self._levels.get(_COUNT):
            return False
        digest = xxh3_64_digest(case_key(path, case_id))
        bucket = self._loaded()[digest[0]]
        at = bucket.find(digest)
        # A match that is not aligned is made of the ends of two other digests.
        while at > 0 and at % len(digest):
            at = bucket.find(digest, at + 1)
        return at >= 0

    def add(self, path: str, case_id: str) -> None:
        if not self.has(path, case_id):
            digest = xxh3_64_digest(case_key(path, case_id))
            page = len(self._loaded()[digest[0]]) // _PAGE_BYTES
            self._buckets[digest[0]] += digest
            self._state.change(_page_key(_KEYS[digest[0]], page), ErasedCases).digests += digest
            self._levels[_COUNT] += 1

    def _loaded(self) -> list[bytes]:
        if not self._buckets:
            self._state.prefetch(_KEYS)
            self._buckets = list(map(self._read_bucket, _KEYS))
        return self._buckets

    def _read_bucket(self, key: bytes) -> bytes:
        pages: list[bytes] = []
        while found := self._state.read(_page_key(key, len(pages))):
            pages.append(found.digests)
            if len(found.digests) < _PAGE_BYTES:
                break
        return b"".join(pages)


def _page_key(bucket_key: bytes, page: int) -> bytes:
    return b"%b.%d" % (bucket_key, page) if page else bucket_key
