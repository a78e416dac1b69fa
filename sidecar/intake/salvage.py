"""Refusals that say what they were about.

A refused outcome or action gives its label the gap `unusable_record`, but only if the refusal has its type, path and
id. Without them the record is merely absent, and silence is read in its place.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from itertools import islice
from typing import Any

from msgspec.structs import replace

from sidecar.intake.declared import Declared
from sidecar.intake.native import NAMES, bears_on_a_label, refusal_of
from sidecar.rules import limits
from sidecar.rules.messages import Refusal

FIELDS = frozenset(["type", *NAMES, "event_time", "recorded_time"])
"""The fields that are worth reading from a record that is refused."""
NOT_KEPT = " Its message is kept with an earlier entry of the same origin."
_RECORDS = 50_000
_SHARED = ("record_type", *NAMES)


def refusals(
    whole: Refusal, drafts: Iterable[Mapping[str, Any]], recorded: datetime | None, zone: tzinfo | None, known: Declared
) -> list[Refusal]:
    """For a message that is refused as a `whole`, from the `drafts` of the records that it may have held.

    There is one for each label that it bears on, and one for all its other records together.
    """
    named: dict[tuple[str | None, ...], Refusal] = {}
    others: list[Refusal] = []
    for draft in islice(drafts, _RECORDS):
        one = refusal_of(draft, whole.reason, whole.detail, whole.raw, whole.origin, recorded, zone)
        if not (bears_on_a_label(one) and one.path in known.paths):
            others.append(one)
            continue
        if known.target(draft) is None:  # It may be a misreading, so the gap has to touch every target.
            one.target = None
        named.setdefault((one.record_type, one.path, one.decision_id or one.case_id, one.target), one)
    targeted = {key[:-1] for key in named if key[-1]}
    found = [one for key, one in named.items() if key[-1] or key[:-1] not in targeted]
    others = [one for one in others if one.path in known.paths] or ([] if found else others)
    if not found or any(one.record_type not in (None, "outcome", "action") for one in others):
        found.insert(0, _in_common(others) if others else whole)
    for one in found[1 + limits.RECORD_BYTES // (len(whole.raw) or 1) :]:
        one.raw, one.detail = b"", one.detail + NOT_KEPT
    return found


def _in_common(some: list[Refusal]) -> Refusal:
    values = {name: {getattr(one, name) for one in some} - {None} for name in _SHARED}
    return replace(some[0], **{name: found.pop() if len(found) == 1 else None for name, found in values.items()})
