"""Where a field of a mapped record comes from."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.functions import Functions
from pydantic import AfterValidator, Field, JsonValue, model_validator

from sidecar.settings.base import Section

KINDS = ("body", "row", "key", "header", "column", "meta", "constant", "join", "first")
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
    key: Expression | None = None
    header: Annotated[str, Field(min_length=1), AfterValidator(_header)] | None = None
    column: Annotated[str, Field(min_length=1)] | None = None
    meta: Expression | None = None
    constant: JsonValue = None
    join: tuple["Source", ...] | None = Field(default=None, min_length=1)
    first: tuple["Source", ...] | None = Field(default=None, min_length=1)
    separator: str = ":"
    values: dict[str, Scalar] | None = None
    otherwise: Scalar | None = None
    """Used in place of a value that is not in `values`. Without it, such a record is invalid."""
    default: JsonValue = None
    """Used when the message has no value there."""
    read_as: Literal["text", "number", "boolean", "json"] | None = Field(default=None, alias="as")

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
        return self

    def leaves(self, needed_only: bool = False) -> Iterator["Source"]:
        """The single sources inside any `join` or `first`. `needed_only` leaves out those that have a fallback."""
        if needed_only and (self.first or self.default is not None):
            return
        if parts := self.join or self.first:
            for part in parts:
                yield from part.leaves(needed_only)
        else:
            yield self

    def meta_name(self) -> str | None:
        found = re.match(r"[a-z_]+\b(?!\()", self.meta or "")
        return found[0] if found else None

    def __str__(self) -> str:
        if parts := self.join or self.first:
            return (" and " if self.join else " or ").join(map(str, parts))
        return next(f"{kind} {getattr(self, kind)!r}" for kind in KINDS if getattr(self, kind) is not None)


class Condition(Source):
    """Holds if the value is in `one_of` and not in `none_of`. With neither, if it is true or not empty."""

    one_of: tuple[Scalar, ...] | None = None
    none_of: tuple[Scalar, ...] | None = None

    @model_validator(mode="after")
    def _reads_the_message(self) -> Self:
        if self.constant is not None:
            raise ValueError('write it as a table, such as { body = "env", one_of = ["prod"] }')
        return self
