"""Reads what it can of JSON that was refused, because it is too large, too deep, cut short or malformed.

The result serves only to tell which decision a refused record was about. It never becomes a record.
"""

import re
from typing import Any

import msgspec

from sidecar.rules import limits

_TEXT = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rb'[\s,:]*+(?:(%b)(\s*+:)?|([\[{])|([\]}])|([^\s,:"\[\]{}]++(?!\Z)))' % _TEXT, re.DOTALL)
_BRACKETS = re.compile(rb'(?:[^"\[\]{}]++|%b)*+(?:([\[{]++)|([\]}]++))' % _TEXT, re.DOTALL)
_TOKENS = 300_000
"""After this many tokens, only the fields of the outermost map are read. After twice as many, reading stops."""


def parse_partial_json(data: bytes, depth: int = limits.NESTING) -> Any:
    """The map or list in `data` down to `depth`, or a list of them if several stand back to back.

    A value that cannot be read, or lies deeper, is None.
    """
    top: list[Any] = []
    stack: list[Any] = [top]
    key, at, steps = None, 0, 0
    while steps < 2 * _TOKENS and (token := _TOKEN.match(data, at)):
        text, colon, opens, closes, word = token.groups()
        at, steps, parent = token.end(), steps + 1, stack[-1]
        if colon:
            key = _scalar(text)
            continue
        if closes:
            del stack[max(len(stack) - 1, 1) :]
        elif opens or parent is not top:
            value = None if opens else _scalar(text or word)
            if opens and len(stack) <= (depth if steps < _TOKENS else 1):
                stack.append(value := {} if opens == b"{" else [])
            elif opens:
                at, steps = _past_the_end(data, at, steps)
            if isinstance(parent, list):
                parent.append(value)
            elif key is not None:
                parent[key] = value
        key = None
        if steps == _TOKENS and len(stack) > 2:
            at, steps = _past_the_end(data, at, steps, len(stack) - 2)
            del stack[2:]
    return top[0] if len(top) == 1 else top or None


def _past_the_end(data: bytes, at: int, steps: int, depth: int = 1) -> tuple[int, int]:
    """Skip the rest of `depth` open maps or lists. Return the offset after them, and the steps taken so far."""
    while steps < 2 * _TOKENS and (run := _BRACKETS.match(data, at)):
        at, steps = run.end(), steps + 1
        depth += len(run[1]) if run[1] else -len(run[2])
        if depth <= 0:
            return at + depth, steps
    return len(data), steps


def _scalar(token: bytes) -> Any:
    try:
        return msgspec.json.decode(token)
    except (ValueError, msgspec.DecodeError):
        return None
