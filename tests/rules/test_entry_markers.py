"""The details here are copied from entries that earlier releases stored. They must be understood for good."""

from types import SimpleNamespace as Entry

from sidecar.rules.entry_markers import covers_unlisted_records, target_was_added_later, unlisted_note
from sidecar.rules.quarantine import RECORDS

REFUSED = "Input desk: Path 'support' has no target 'churn': declare it, or correct the producer."


def test_the_last_entry_of_a_large_message_covers_the_unlisted_records():
    stored = f"{REFUSED} Another 4996 of this message's records were refused too."
    assert REFUSED + unlisted_note(4996) == stored
    assert covers_unlisted_records(Entry(detail=stored))
    assert not covers_unlisted_records(Entry(detail=REFUSED))


def test_a_target_that_was_added_later_is_told_from_one_that_is_not_declared():
    stored = "Its decision was first seen under settings without this target, so has no such label."
    assert RECORDS["unknown_target"] == stored
    assert target_was_added_later(Entry(detail=stored))
    assert not target_was_added_later(Entry(detail=REFUSED))
