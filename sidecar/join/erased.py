"""A partition's list of every erased case. Each new decision is checked against it, so it is kept in memory."""

from xxhash import xxh3_64_digest

from sidecar.join.state import State
from sidecar.rules.context import Counts
from sidecar.rules.entities import ErasedCases, case_key

_KEYS = [b"e%02x" % bucket for bucket in range(256)]
"""By the first byte of a case's digest, so that an erasure rewrites a small part of the list."""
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
        while at > 0 and at % len(digest):  # It straddles two others.
            at = bucket.find(digest, at + 1)
        return at >= 0

    def add(self, path: str, case_id: str) -> None:
        if not self.has(path, case_id):
            digest = xxh3_64_digest(case_key(path, case_id))
            self._loaded()[digest[0]] += digest
            self._state.change(_KEYS[digest[0]], ErasedCases).digests = self._buckets[digest[0]]
            self._levels[_COUNT] += 1

    def _loaded(self) -> list[bytes]:
        if not self._buckets:
            self._state.prefetch(_KEYS)
            self._buckets = [found.digests if (found := self._state.read(key)) else b"" for key in _KEYS]
        return self._buckets
