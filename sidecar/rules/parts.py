"""Sets of a decision's parts, as bit flags: `RECOMMENDATION | ACTION` is the set of those two.

The flags are stored in the state, so their values are fixed. They are plain integers because every record causes
several operations on them, and each one on an `enum.Flag` is a call into Python code.
"""

from functools import cache

from sidecar.rules.ledger import PARTS

PartFlags = int
DECISION, RECOMMENDATION, POLICY, ACTION = 1, 2, 4, 8
FLAG_OF = dict(zip(PARTS, (DECISION, RECOMMENDATION, POLICY, ACTION), strict=True))


def names(flags: PartFlags) -> list[str]:
    return [name for name, flag in FLAG_OF.items() if flags & flag]


@cache
def required(requires: tuple[str, ...]) -> PartFlags:
    """The parts that a path's `requires` setting lists, and the decision record, which is always required."""
    return DECISION | sum(FLAG_OF[name] for name in requires)
