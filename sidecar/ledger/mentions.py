"""Looks for ids in a message that may be in any format, or in none.

An id is found as a whole token: `t-1` is in `case=t-1;` and not in `t-10`, and `7` is not in `0.7` or `12:7`.
"""

import base64
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote_plus

_WORD = re.compile(r"[\w-]+")
_STARTS = re.compile(r"(?<![\w-])(?!(?<=\d[.:])\d)")
_ENDS = re.compile(r"(?![\w-])(?!(?<=\d)(?::\d|\.0*[1-9]))")  # The id 7 may be written 7.0.
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}")
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_GZIP = b"\x1f\x8b"
_INFLATED_BYTES = 16 << 20
_LAYERS = 3
"""How many encodings deep it looks, as into JSON in a string in JSON."""


class Mentions:
    def __init__(self, ids: Iterable[str]) -> None:
        self._by_word: defaultdict[str, list[str]] = defaultdict(list)
        self._by_size: defaultdict[int, set[bytes]] = defaultdict(set)
        for name in ids:
            # Filed under its least used word, so that a search costs the same however many ids there are.
            word = min(_WORD.findall(name), key=lambda word: len(self._by_word.get(word, ())), default="")
            self._by_word[word].append(name)
            self._by_size[len(name.encode())].add(name.encode())

    def found_in(self, message: bytes) -> bool:
        if message.startswith(_GZIP):
            with suppress(zlib.error):
                message = zlib.decompressobj(wbits=31).decompress(message, _INFLATED_BYTES)
        if _BINARY.search(message) and self._in_binary(message):
            return True
        texts = {message.decode(errors="replace")}
        if "\ufffd" in next(iter(texts)):
            texts.add(message.decode("latin-1"))
        if message.count(0) * 3 > len(message):
            texts |= {message.decode(order, errors="replace") for order in ("utf-16-le", "utf-16-be")}
        seen = set(texts)
        for _ in range(_LAYERS):
            texts = {inner for text in texts for inner in _decodings(text)} - seen
            seen |= texts
        return any(map(self._in_text, seen))

    def _in_text(self, text: str) -> bool:
        for word in {"", *_WORD.findall(text)}:
            for name in self._by_word.get(word, ()):
                at = -1
                while (at := text.find(name, at + 1)) >= 0:
                    if _STARTS.match(text, at) and _ENDS.match(text, at + len(name)):
                        return True
        return False

    def _in_binary(self, message: bytes) -> bool:
        """Avro and Protobuf put a length before each string, and it can look like a letter: 36 is `H` in Avro."""
        for size, names in self._by_size.items():
            for prefix in (_varint(2 * size), _varint(size)):
                for found in re.finditer(b"(?=%b)" % re.escape(prefix), message):
                    start = found.start() + len(prefix)
                    if message[start : start + size] in names:
                        return True
        return False


def _decodings(text: str) -> Iterator[str]:
    """The text with one layer of JSON escapes, of URL escapes or of base64 taken off."""
    if "\\" in text:
        plain = _ESCAPE.sub(lambda one: chr(int(one[1], 16)) if one[1] else _CONTROLS.get(one[2], one[2]), text)
        yield plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins surrogate pairs.
    if "%" in text:
        yield unquote_plus(text)
    decoded = []
    for run in _BASE64.findall(text):
        with suppress(ValueError):  # Any long word is base64 of something, but seldom of text.
            if (inner := base64.urlsafe_b64decode(run + "==").decode()) and not _BINARY.search(inner.encode()):
                decoded.append(inner)
    if decoded:
        yield "\n".join(decoded)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
