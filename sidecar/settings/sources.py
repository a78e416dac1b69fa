"""Where a field of a mapped record comes from."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.functions import Functions
from pydantic import AfterValidator, Field, JsonValue, model_validator

from sidecar.parsing.decimals import MAX_SCALE
from sidecar.settings.base import Section

KINDS = ("body", "row", "parent", "key", "header", "column", "meta", "constant", "join", "first")
Scalar = bool | int | float | str


def _expression(text: str) -> str:
    try:
        nodes = [jmespath.compile(text).parsed]
    except (ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ValueError(f"""not JMESPath ({cause}); an unusual name needs quotes, as in '"x-id"'""") from None
    for node in nodes:
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise ValueError(f"there is no JMESPath function {node['value']}()")
        nodes += [child for child in node["children"] if isinstance(child, dict)]
    return text


def _header(name: str) -> str:
    if name.lower() in ("authorization", "proxy-authorization", "cookie"):
        raise ValueError("this header holds credentials, which must stay out of the ledger")
    return name.lower()


Expression = Annotated[str, Field(max_length=2000), AfterValidator(_expression)]


class Source(Section):
    body: Expression | None = None
    row: Expression | None = None
    parent: Expression | None = None
    up: int = Field(default=1, ge=1)
    """How many levels of `each` the `parent` is above the row."""
    key: Expression | None = None
    header: Annotated[str, Field(min_length=1), AfterValidator(_header)] | None = None
    column: Annotated[str, Field(min_length=1)] | None = None
    meta: Expression | None = None
    constant: JsonValue = None
    join: tuple["Source", ...] | None = Field(default=None, min_length=1)
    first: tuple["Source", ...] | None = Field(default=None, min_length=1)
    separator: str = ":"
    unambiguous: bool = False
    """The parts of a joined id cannot run into each other, whatever they hold, as when their lengths are fixed."""
    values: dict[str, Scalar] | None = None
    otherwise: Scalar | None = None
    """Used in place of a value that is not in `values`. Without it, such a record is invalid."""
    default: JsonValue = None
    """Used when the message has no value there."""
    optional: bool = False
    """The record is right without this field, although its absence changes what the record means."""
    read_as: Literal["text", "lower", "number", "decimal", "boolean", "json"] | None = Field(default=None, alias="as")
    scale: int | None = Field(default=None, ge=-MAX_SCALE, le=MAX_SCALE)

    @model_validator(mode="before")
    @classmethod
    def _plain_value_is_constant(cls, given: Any) -> Any:
        return given if isinstance(given, (dict, Source)) else {"constant": given}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        if self.otherwise is not None and self.values is None:
            raise ValueError("otherwise goes with values; for an absent value, use default")
        for key, owner in (("up", "parent"), ("unambiguous", "join")):
            if key in self.model_fields_set and getattr(self, owner) is None:
                raise ValueError(f"{key} goes with {owner}")
        if self.scale is not None and self.read_as != "decimal":
            raise ValueError('scale goes with as = "decimal"')
        if any(part.optional for part in self.parts()):
            raise ValueError("optional is for a whole field; for a part that may be absent, use default")
        return self

    def parts(self) -> tuple["Source", ...]:
        return self.join or self.first or ()

    def boundaries(self) -> dict[int, str]:
        """For a part of a `join`, by its place, the fixed text that ends it. The last part that varies needs none."""
        parts = () if self.unambiguous else self.join or ()
        varying = [at for at, part in enumerate(parts) if part.constant is None]
        return {
            at: self.separator.join(["", *(str(part.constant) for part in parts[at + 1 : then]), ""])
            for at, then in pairwise(varying)
        }

    def reads_rows(self) -> bool:
        return any(leaf.row or leaf.parent or leaf.meta_name() == "index" for leaf in self.leaves())

    def leaves(self, needed_only: bool = False) -> Iterator["Source"]:
        """The single sources inside any `join` or `first`. `needed_only` leaves out those that have a fallback."""
        if needed_only and (self.first or self.default is not None):
            return
        if parts := self.parts():
            for part in parts:
                yield from part.leaves(needed_only)
        else:
            yield self

    def meta_name(self) -> str | None:
        found = re.match(r"[a-z_]+\b(?!\()", self.meta or "")
        return found[0] if found else None

    def __str__(self) -> str:
        if parts := self.parts():
            return (" and " if self.join else " or ").join(map(str, parts))
        return next(f"{kind} {getattr(self, kind)!r}" for kind in KINDS if getattr(self, kind) is not None)


class Condition(Source):
    """Holds if the value is in `one_of` and not in `none_of`. With neither, unless it is false, 0 or missing."""

    one_of: tuple[Scalar, ...] | None = None
    none_of: tuple[Scalar, ...] | None = None

    @model_validator(mode="after")
    def _reads_the_message(self) -> Self:
        if self.constant is not None:
            raise ValueError('write it as a table, such as { body = "env", one_of = ["prod"] }')
        return self
