"""What erasures and withdrawals change in the files of a ledger folder."""

import os
from collections.abc import Mapping
from pathlib import Path

from sidecar.ledger.base import Ledger
from sidecar.ledger.folder.manifest import draft_of
from sidecar.ledger.withdrawals import read_withdrawn
from sidecar.rules import rulebook
from sidecar.rules.ledger import STREAMS, TRAINING, Output, to_json


def missing_retractions(ledger: Ledger, paths: Mapping[str, rulebook.PathRules]) -> list[Output]:
    """Return a retraction for each training row that is erased or withdrawn, but has not been retracted.

    The join cannot retract a label that it has forgotten, so such rows have to be found in the ledger.
    """
    erasures, withdrawn = ledger.erasures, read_withdrawn(ledger, paths)
    standing: dict[tuple[str | None, ...], None] = {}
    for _, head, line in ledger.heads(TRAINING) if erasures or withdrawn else ():
        standing.pop(key := (head.path, head.decision_id, head.target), None)
        if not head.retracted and (
            erasures.left_of(TRAINING, head, line) is None
            or any(one.includes(head) for one in withdrawn.get((head.path, head.decision_id), ()))
        ):
            standing[key] = None
    return [(TRAINING, to_json(key), None) for key in standing]


def write_drafts(ledger: Ledger, folder: Path, generation: int) -> dict[str, int]:
    """Write a draft, without the erased records, of each stream that holds any. Return the drafts' sizes."""
    erasures, sizes = ledger.erasures, {}
    for stream in STREAMS if erasures else ():
        heads = ledger.heads(stream)
        if all(head.retracted or erasures.left_of(stream, head, line) == line for _, head, line in heads):
            continue
        with draft_of(folder, stream, generation).open("wb") as draft:
            os.chmod(draft.fileno(), (folder / f"{stream}.jsonl").stat().st_mode)
            for _, head, line in ledger.heads(stream):
                # A retraction stays, for whoever has already read the row.
                if left := line if head.retracted else erasures.left_of(stream, head, line):
                    draft.write(left + b"\n")
            draft.flush()
            os.fsync(draft.fileno())
            sizes[stream] = draft.tell()
    return sizes
