"""Makes decoys of decisions and cases: entities of the same shape that say nothing about anybody.

Dictionaries are trained on decoys, because no erasure can reach a dictionary. A decoy keeps the engine's own flags and
small counts, the length and punctuation of each text, the half-year of each time, and the *names* that many cases have
in common. A name is a key of a map, or the value of a field in `PUBLIC` or `CHOSEN`. Every other letter, digit and
number is drawn at random, so a field that this file does not know is private.
"""

import random
import string
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from sidecar.join.values.layout import encode
from sidecar.rules import ticks
from sidecar.rules.entities import DecisionState, Entity
from sidecar.rules.records import FREE_FORM, Origin

PUBLIC = frozenset(
    [
        *("model", "model_version", "variant", "policy_id", "policy_version", "assignment", "threshold", "propensity"),
        *("target", "source", "queue", "attribution", "clock_skew"),
    ]
)
"""The fields that describe the user's system, and not a case."""
CASES_PER_NAME = 10
"""A name is kept only if this many different cases of the sample have it."""
_FILE = "the file of an origin"
ACTIONS = frozenset(["selected", "recommended", "action", "candidates"])
CHOSEN = ACTIONS | {_FILE}
"""These and the keys of maps may be named after a person, so they are kept only if most of the cases have them."""
MOST_ACTIONS = 16
"""A sample with more actions than this chooses among items or people, so its actions are not names."""
_CONTENT = FREE_FORM | {"value", "score", "intensity", "raw"}
"""In these fields even a flag or a small number is the user's data, and a key such as "model" means nothing to us."""
_SCALARS = frozenset([str, int, float, bool, datetime, timedelta])
_SMALL = range(128)
_TICKS = range(1 << 51, 1 << 53)
"""From the year 2005 to 2112."""
_HALF_YEAR_S, _HALF_YEAR_TICKS = 1 << 24, 1 << 45
_ALPHABETS = {
    character: alphabet
    for alphabet in (string.ascii_lowercase, string.ascii_uppercase, string.digits, *string.punctuation, " ")
    for character in alphabet
}
_HEX = "0123456789abcdef"


def decoys(entities: Sequence[tuple[bytes, Entity]]) -> list[bytes]:
    """An encoded decoy for each key and entity. The same entities always give the same decoys."""
    census = _Census()
    for key, entity in entities:
        if not isinstance(entity, DecisionState):
            census.add(entity, key)
        elif entity.membership:
            census.add(entity, entity.membership.case_id)
    names, rng = census.common_names(), random.Random(0)
    return [encode(_Forger(names, rng).copy(entity, "")) for _, entity in entities]


def _items(value: Any, field: str) -> Iterable[tuple[str, Any]]:
    """The items of a struct, map or sequence, each with the name of the field that it counts as."""
    if type(value) is dict:
        if field in _CONTENT:
            return (("value", item) for item in value.values())
        return value.items()
    if type(value) is Origin and value.partition == -1:
        return zip((_FILE, *value.__struct_fields__[1:]), astuple(value), strict=True)
    if isinstance(value, (list, tuple)):
        return zip(getattr(value, "_fields", None) or [field] * len(value), value, strict=True)
    return zip(value.__struct_fields__, astuple(value), strict=True) if hasattr(value, "__struct_fields__") else ()


def _document(value: bytes | Raw) -> dict[str, Any] | None:
    """The JSON object in a field of bytes, such as a record's original."""
    try:
        return msgspec.json.decode(value, type=dict)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


class _Census:
    """Finds which cases have each name."""

    def __init__(self) -> None:
        self._cases: set[str | bytes] = set()
        self._public = defaultdict[Any, set[str | bytes]](set)
        self._keys_and_files = defaultdict[Any, set[str | bytes]](set)
        self._actions = defaultdict[Any, set[str | bytes]](set)

    def add(self, entity: Entity, case: str | bytes) -> None:
        self._cases.add(case)
        self._count(entity, "", case)

    def common_names(self) -> set[Any]:
        most = max(CASES_PER_NAME, len(self._cases) // 2 + 1)
        actions = self._actions if len(self._actions) <= MOST_ACTIONS else {}
        kinds = ((self._public, CASES_PER_NAME), (self._keys_and_files, most), (actions, most))
        return {name for kind, least in kinds for name, cases in kind.items() if len(cases) >= least}

    def _count(self, value: Any, field: str, case: str | bytes) -> None:
        for key in value if type(value) is dict else ():
            self._keys_and_files[key].add(case)
        for inner, item in _items(value, field):
            if not item:
                continue
            if (kind := type(item)) in _SCALARS or (kind is bytes and inner in PUBLIC):
                if inner in PUBLIC:
                    self._public[item].add(case)
                elif inner in CHOSEN and kind is str:
                    (self._actions if inner in ACTIONS else self._keys_and_files)[item].add(case)
            else:
                self._count(_document(item) if kind is bytes or kind is Raw else item, inner, case)


class _Forger:
    """Makes one decoy. A value that comes twice gets the same stand-in twice, since zstd learns from such repeats."""

    def __init__(self, names: set[Any], rng: random.Random) -> None:
        self._names, self._rng = names, rng
        self._stand_ins: dict[tuple[type, Any], Any] = {}
        self._moment = rng.random()
        """Where in their half-year the decoy's times are."""

    def copy(self, value: Any, field: str) -> Any:
        kind = type(value)
        if value is None or ((kind is bool or kind is int) and value in _SMALL and field not in _CONTENT):
            return value
        if kind in _SCALARS or (kind is bytes and field in PUBLIC):
            is_name = field in PUBLIC or (field in CHOSEN and kind is str)
            return value if is_name and value in self._names else self._stand_in(value, field)
        if kind is dict:
            keys = (key if key in self._names else self._stand_in(key, "value") for key in value)
            return dict(zip(keys, self._copies(value, field), strict=True))
        if isinstance(value, (list, tuple)):
            return self._copies(value, field)
        if kind is bytes or kind is Raw:
            if document := _document(value := bytes(value)):
                return msgspec.json.encode(self.copy(document, field))
        elif isinstance(value, Enum):
            return value
        elif isinstance(value, Struct):
            return kind(**dict(zip(value.__struct_fields__, self._copies(value, field), strict=True)))
        return self._stand_in(value, field)

    def _copies(self, value: Any, field: str) -> list[Any]:
        return [None if item is None else self.copy(item, inner) for inner, item in _items(value, field)]

    def _stand_in(self, value: Any, field: str) -> Any:
        if isinstance(value, int) and value in _SMALL:  # Which of these are equal would say something about them.
            return self._rng.random() < 0.5 if isinstance(value, bool) else self._rng.randrange(10)
        if (key := (type(value), value)) not in self._stand_ins:
            self._stand_ins[key] = self._draw(value, field)
        return self._stand_ins[key]

    def _draw(self, value: Any, field: str) -> Any:
        rng = self._rng
        if isinstance(value, str):
            if len(value) >= 16 and not value.strip(_HEX):
                return rng.randbytes(len(value)).hex()[: len(value)]
            alphabets = (_ALPHABETS.get(one, string.ascii_lowercase) for one in value)
            return "".join([alphabet[int(rng.random() * len(alphabet))] for alphabet in alphabets])
        if isinstance(value, int):
            if value in _TICKS and field not in _CONTENT:
                start = value - value % _HALF_YEAR_TICKS
                return start + int(self._moment * _HALF_YEAR_TICKS) + rng.getrandbits(28)
            return rng.getrandbits(next((bits for bits in (8, 16, 24, 32) if abs(value) < 1 << bits), 64))
        if isinstance(value, float):
            return float(rng.randrange(10)) if value.is_integer() else round(rng.random(), 4)
        if isinstance(value, datetime):
            start = min(max(int(value.timestamp()), 0), 1 << 32) // _HALF_YEAR_S * _HALF_YEAR_S
            return ticks.EPOCH + timedelta(0, start + int(self._moment * _HALF_YEAR_S), 1000 * rng.randrange(3000))
        return rng.randbytes(len(value)) if isinstance(value, bytes) else None
