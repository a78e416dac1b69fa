"""Makes the refusals for a message that cannot be used, each naming the decision or case that it was about.

A refused outcome or action gives its label the gap `unusable_record`, but only if the refusal has its type, path and
id. Without them the record is merely absent, and silence is read in its place.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.native import NAME_FIELDS, bears_on_a_label, refusal_of
from sidecar.rules import limits
from sidecar.rules.messages import Refusal

IDENTIFYING_FIELDS = frozenset(["type", *NAME_FIELDS, "event_time", "recorded_time"])
"""The fields that are worth reading from a record that is refused."""
NOT_KEPT = " Its message is kept with an earlier entry of the same origin."
_MAX_RECORDS = 50_000
_SHARED = ("record_type", *NAME_FIELDS)


class _Subject(NamedTuple):
    record_type: str | None
    path: str | None
    decision_or_case_id: str | None
    target: str | None


def for_message(
    whole: Refusal,
    partial_records: Iterable[Mapping[str, Any]],
    recorded: datetime | None,
    zone: tzinfo | None,
    declared: DeclaredPaths,
) -> list[Refusal]:
    """Split the refusal of a `whole` message by the `partial_records` that could still be read from it.

    There is one refusal for each label that the message bears on, and one for all its other records together.
    """
    named: dict[_Subject, Refusal] = {}
    others: list[Refusal] = []
    for fields in islice(partial_records, _MAX_RECORDS):
        one = refusal_of(fields, whole.reason, whole.detail, whole.raw, whole.origin, recorded, zone)
        if not (bears_on_a_label(one) and one.path in declared.paths):
            others.append(one)
            continue
        if declared.target(fields) is None:  # It may be a misreading, so the gap has to touch every target.
            one.target = None
        named.setdefault(_Subject(one.record_type, one.path, one.decision_id or one.case_id, one.target), one)
    with_target = {subject._replace(target=None) for subject in named if subject.target}
    found = [one for subject, one in named.items() if subject.target or subject not in with_target]
    others = [one for one in others if one.path in declared.paths] or ([] if found else others)
    if not found or any(one.record_type not in (None, "outcome", "action") for one in others):
        found.insert(0, _in_common(others) if others else whole)
    # Each refusal holds the whole message, so only the first few keep it.
    for one in found[1 + limits.RECORD_BYTES // (len(whole.raw) or 1) :]:
        one.raw, one.detail = b"", one.detail + NOT_KEPT
    return found


def _in_common(some: list[Refusal]) -> Refusal:
    """One refusal for several, with only the names on which they agree."""
    values = {name: {getattr(one, name) for one in some} - {None} for name in _SHARED}
    return replace(some[0], **{name: found.pop() if len(found) == 1 else None for name, found in values.items()})
