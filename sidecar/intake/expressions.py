"""Evaluates JMESPath, with comparisons and conditions as `Comparer` has them."""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from sidecar.intake.comparing import Comparer, as_boolean, is_blank
from sidecar.intake.message import Message
from sidecar.parsing import cells
from sidecar.parsing.cells import BadValue, ValueParser

Search = Callable[[Any, Message, bool], Any]
"""Takes the data, its message and whether it is untyped. Raises ValueError if the expression does not suit the data."""
Node = dict[str, Any]

COMPARISONS = ("eq", "ne", "lt", "lte", "gt", "gte")
_DOTTED = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_ARITHMETIC = ("abs", "avg", "ceil", "floor", "max", "min", "sum", "to_number")
_KEYWORDS = {"true": True, "false": False, "null": None}
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_OF_A_LIST = ("contains", "length")
_ON_A_MAP_OR_LIST = ("index_expression", "projection", "value_projection", "filter_projection", "flatten")
_LOGIC = ("and_expression", "or_expression")
_STEPS = (*_ON_A_MAP_OR_LIST, "subexpression", "pipe")


class Unknown(ValueError):
    """The result rests on a comparison with a field that the message lacks."""


def is_plain(expression: str) -> bool:
    return _DOTTED.fullmatch(expression) is not None


def compiled(expression: str, is_condition: bool = False, strict: Collection[str] = ()) -> Search:
    """The `strict` comparisons raise `Unknown` if a side is missing. Otherwise `status == 'won'` would be false.

    A plain expression, such as `txn.id`, is followed directly, which is faster.
    """
    tree, names = _rewritten(dict(jmespath.compile(expression).parsed), is_condition, strict), expression.split(".")

    def walk(value: Any, message: Message, untyped: bool) -> Any:
        for name in names:
            if value.__class__ is str:
                value = _opened(value, untyped)
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def interpret(value: Any, message: Message, untyped: bool) -> Any:
        try:
            return _interpreter(message.parser, untyped).visit(tree, value)
        except (Unknown, BadValue):
            raise
        except (ValueError, TypeError, ArithmeticError) as error:  # Its own message would quote the whole value.
            raise ValueError(f"the expression does not suit the data ({type(error).__name__})") from None

    return walk if is_plain(expression) else interpret


def top_level_names(expression: str) -> set[str]:
    """The fields of the data itself that an expression reads, without those inside them."""
    nodes: list[Any] = [jmespath.compile(expression).parsed]
    for node in nodes:
        if node["type"] != "expref":
            children = node["children"][:1] if node["type"] in _STEPS else node["children"]
            nodes += [child for child in children if isinstance(child, dict)]
    return {node["value"] for node in nodes if node["type"] == "field"} - _KEYWORDS.keys()


def _rewritten(node: Any, is_condition: bool, strict: Collection[str]) -> Any:
    """A copy of a syntax tree that marks its conditions and its strict comparisons."""
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    if kind == "filter_projection":  # An element that lacks a field is simply not the one that is sought.
        whole, part, test = node["children"]
        children = [_rewritten(whole, False, strict), _rewritten(part, False, ()), _rewritten(test, True, ())]
    else:
        are_conditions = kind == "not_expression" or (is_condition and kind in _LOGIC)
        children = [_rewritten(child, are_conditions, strict) for child in node["children"]]
    if kind in _ON_A_MAP_OR_LIST or (kind == "function_expression" and node["value"] in _OF_A_LIST):
        children[:1] = [{"type": "opened", "children": [child]} for child in children[:1]]
    copy = node | {"children": children}
    if kind == "comparator":
        children[:] = map(_as_meant, children)
        asks_if_missing = any(child["type"] == "literal" and is_blank(child["value"]) for child in children)
        return copy | {"strict": node["value"] in strict and not asks_if_missing}
    return {"type": "condition", "children": [copy]} if is_condition else copy


def _as_meant(side: Node) -> Node:
    """To JMESPath, the `true` in `is_test != true` is a field that is missing, so the test would always pass."""
    is_keyword = side["type"] == "field" and side["value"] in _KEYWORDS
    return {"type": "literal", "value": _KEYWORDS[side["value"]], "children": []} if is_keyword else side


class _Interpreter(TreeInterpreter):
    def __init__(self, comparer: Comparer) -> None:
        super().__init__()
        self._comparer = comparer

    def _operands(self, node: Node, value: Any) -> list[Any]:
        return [self.visit(child, value) for child in node["children"]]

    def visit_opened(self, node: Node, value: Any) -> Any:
        return _opened(self.visit(node["children"][0], value), self._comparer.untyped)

    def visit_field(self, node: Any, value: Any) -> Any:
        value = _opened(value, self._comparer.untyped)
        return value.get(node["value"]) if isinstance(value, dict) else None

    def visit_condition(self, node: Node, value: Any) -> bool:
        return self._comparer.is_true(self.visit(node["children"][0], value))

    def visit_comparator(self, node: Any, value: Any) -> Any:
        comparer, name, (left, right) = self._comparer, node["value"], self._operands(node, value)
        if name in ("eq", "ne"):
            equal = comparer.are_equal(left, right)
            if node["strict"] and (is_blank(left) or (not equal and any(map(comparer.is_missing, (left, right))))):
                raise Unknown("it compares a field that the message lacks")
            return equal == (name == "eq")
        if pair := comparer.in_order(left, right):
            return self.COMPARATOR_FUNC[name](*pair)
        if node["strict"]:
            raise Unknown("it compares a field that the message lacks")
        return None

    def visit_and_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        return (
            left
            if left in _EMPTY or left is False or _is_word_for_false(left)
            else self.visit(node["children"][1], value)
        )

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        """`country || 'other'` must keep `NO`, so a word for false gives way only to a word for true."""
        left, right = self.visit(node["children"][0], value), node["children"][1]
        if left in _EMPTY or left is False:
            return self.visit(right, value)
        return found if _is_word_for_false(left) and as_boolean(found := self.visit(right, value)) else left

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        name, arguments = node["value"], self._operands(node, value)
        if name == "contains" and len(arguments) == 2 and isinstance(arguments[0], list):
            return any(self._comparer.are_equal(one, arguments[1]) for one in arguments[0])
        if name in _ARITHMETIC and self._comparer.untyped:
            arguments = [self._as_numbers(one) for one in arguments]
        return self._functions.call_function(name, arguments)  # type: ignore[attr-defined]

    def _as_numbers(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._as_numbers(one) for one in value]
        return value if (number := self._comparer.number(value)) is None else number


def _opened(value: Any, untyped: bool) -> Any:
    """A map or a list that has been written out as text, as a warehouse exports a JSON column."""
    if not isinstance(value, str) or value[:1] + value[-1:] not in ("{}", "[]"):
        return value
    try:
        return cells.json(value)
    except ValueError:
        if untyped:  # `contains` would find 'fraud' in the text ['not_fraud'].
            raise BadValue("it reads a map or a list from text that is not JSON: export it as JSON") from None
        return value


def _is_word_for_false(value: Any) -> bool:
    return isinstance(value, str) and value.isalpha() and as_boolean(value) is False


@functools.cache
def _interpreter(parser: ValueParser, untyped: bool) -> _Interpreter:
    return _Interpreter(Comparer(parser, untyped))
