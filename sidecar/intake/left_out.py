"""Counts the messages and records that an input leaves out, which are neither recorded nor quarantined."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, get_args

from sidecar.settings import Settings

Key = tuple[str, ...]
"""The name of one of `COUNTERS`, and then the value of each of its labels."""
Tally = Counter[Key]
Cause = Literal["filtered", "no_rows", "other_event", "tombstone"]

MESSAGES, RECORDS = "input_messages", "mapped_records"
COUNTERS = {
    MESSAGES: (("input", "result"), "Messages of an input: read, or why they gave nothing."),
    RECORDS: (("input", "mapping", "type", "result"), "Records of a [[records]] table: kept or filtered."),
}
READ, KEPT, FILTERED = "read", "kept", "filtered"
_IN_WORDS = {
    "filtered": "by filters",
    "no_rows": "with no rows",
    "other_event": "of other kinds",
    "tombstone": "as tombstones",
}


class LeftOut(Exception):
    """The message is sound, and gives no record."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def zeros(settings: Settings) -> Iterator[Key]:
    """Every key that can be counted, so that each series exists from the start."""
    for name, one in settings.inputs.items():
        yield from ((MESSAGES, name, result) for result in (READ, *get_args(Cause)))
        for number, record in enumerate(one.mappings(), 1):
            yield from ((RECORDS, name, str(number), record.type, result) for result in (KEPT, FILTERED))


def lines(counts: Mapping[Key, float]) -> Iterator[str]:
    """What was left out, in sentences, with a warning wherever that was everything. Other keys are ignored."""
    messages: defaultdict[str, Counter[str]] = defaultdict(Counter)
    records: defaultdict[Key, Counter[str]] = defaultdict(Counter)
    for key, count in sorted(counts.items()):
        if count and key[0] == MESSAGES:
            messages[key[1]][key[2]] += int(count)
        elif count and key[0] == RECORDS:
            records[key[1:4]][key[4]] += int(count)
    for name, results in messages.items():
        total = results.total()
        causes = ", ".join(f"{results[cause]:,} {words}" for cause, words in _IN_WORDS.items() if results[cause])
        if not results[READ]:
            advice = " Check its where." if results[FILTERED] else ""
            yield f"Warning: input {name} left out all of its {total:,} messages: {causes}.{advice}"
            continue
        if causes:
            yield f"Input {name} left out {total - results[READ]:,} of {total:,} messages: {causes}."
        for (owner, number, kind), own in records.items():
            table = f"{kind} records of input {name} ([[records]] table {number})"
            if owner == name and not own[KEPT]:
                yield f"Warning: filters left out all {own[FILTERED]:,} {table}. Check its where."
            elif owner == name and own[FILTERED] > results[FILTERED]:
                yield f"Filters left out {own[FILTERED]:,} of {own.total():,} {table}."
