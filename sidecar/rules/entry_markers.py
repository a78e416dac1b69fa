"""Two facts that redrive needs, and that a quarantine entry holds only in its `detail`.

No other field of an entry tells them, and entries stay in the ledger for good. So these two texts are part of the
stored format, like the codes in `codes`, and cannot be reworded. Every other detail is for people and can be.
"""

from sidecar.rules.ledger import QuarantineEntry

TARGET_ADDED_LATER = "Its decision was first seen under settings without this target, so has no such label."
_UNLISTED_SUFFIX = "records were refused too."


def unlisted_note(count: int) -> str:
    """What to append to the detail of a message's last entry, when its other refused records get no entry."""
    return f" Another {count} of this message's {_UNLISTED_SUFFIX}"


def covers_unlisted_records(entry: QuarantineEntry) -> bool:
    """Whether the entry also stands for records of its message that have no entry of their own."""
    return entry.detail.endswith(_UNLISTED_SUFFIX)


def target_was_added_later(entry: QuarantineEntry) -> bool:
    """Whether the join took this outcome, but its decision was first seen before the target was declared.

    An outcome whose target is not declared at all has the same reason, `unknown_target`, but never reaches the join.
    """
    return entry.detail == TARGET_ADDED_LATER
