"""What a rebuild would change: the last revision of each label, in the old ledger and in a new one that is not kept."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from sidecar.ledger import Ledger
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.operate import text
from sidecar.operate.rebuild.inventory import close_scratch, scratch_database
from sidecar.operate.rebuild.run import Request, build
from sidecar.rules.ledger import LABELS, to_json
from sidecar.rules.records import Value
from sidecar.runtime.replay.destination import scratch_in
from sidecar.terminal import counted

_EXAMPLES = 3
_CHANGES_SHOWN = 20


class Says(Struct, gc=False):
    observation_state: str
    value: Value | None
    gaps: list[str]
    eligible: bool


class Change(Struct):
    before: Says | None
    after: Says | None
    """None where that ledger has no such label."""
    labels: int
    examples: list[str]
    """Decision ids."""


class TargetDiff(Struct):
    path: str
    target: str
    unchanged: int
    changed: int
    changes: list[Change]
    """The most frequent ones."""


class Diff(Struct):
    as_of: datetime
    targets: list[TargetDiff]
    remarks: list[str]


def diff(request: Request) -> Diff:
    cut = request.source.cut()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-")))
        scratch = stack.enter_context(scratch_in(folder))
        remarks = build(request, cut, scratch, folder).summary.unread
        stack.callback(close_scratch, database := scratch_database(scratch / "diff.db"))
        database.execute("CREATE TABLE revisions (is_new, path, target, decision_id, revision, says)")
        for is_new in (False, True):
            with FolderLedger(scratch) if is_new else request.source.ledger() as ledger:
                rows = _revisions(ledger, cut.clock)
                database.executemany(f"INSERT INTO revisions VALUES ({is_new}, ?, ?, ?, ?, ?)", rows)
        # The decisions that have had one id are paired in their order.
        database.execute(
            """CREATE TABLE pairs AS
               SELECT path, target, decision_id,
                      max(iif(is_new, NULL, says)) AS before, max(iif(is_new, says, NULL)) AS after
               FROM (SELECT *, row_number() OVER (PARTITION BY is_new, path, target, decision_id ORDER BY at) AS place
                     FROM (SELECT *, rowid AS at, lead(revision, 1, 0) OVER (
                               PARTITION BY is_new, path, target, decision_id ORDER BY rowid) AS next FROM revisions)
                     WHERE next <= revision)
               GROUP BY path, target, decision_id, place"""
        )
        database.execute("CREATE INDEX by_change ON pairs (path, target, before, after, decision_id)")
        targets, totals = (
            [],
            "SELECT path, target, sum(before IS after), sum(before IS NOT after) FROM pairs GROUP BY 1, 2",
        )
        for path, target, unchanged, changed in database.execute(totals).fetchall():
            targets.append(found := TargetDiff(path, target, unchanged, changed, []))
            for before, after, count in database.execute(
                f"""SELECT before, after, count(*) FROM pairs WHERE path = ? AND target = ? AND before IS NOT after
                    GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT {_CHANGES_SHOWN}""",
                (path, target),
            ):
                examples = database.execute(
                    f"""SELECT decision_id FROM pairs WHERE (path, target, before, after) IS (?, ?, ?, ?)
                        ORDER BY 1 LIMIT {_EXAMPLES}""",
                    (path, target, before, after),
                )
                found.changes.append(Change(_says(before), _says(after), count, [name for (name,) in examples]))
    return Diff(cut.clock, targets, remarks)


def _revisions(ledger: Ledger, as_of: datetime) -> Iterator[tuple[object, ...]]:
    for _, head, line in ledger.scan(LABELS, as_of):
        says = to_json(ledger.decode(LABELS, line, Says))
        yield head.path, head.target, head.decision_id, head.revision, says


def _says(stored: bytes | None) -> Says | None:
    return None if stored is None else msgspec.json.decode(stored, type=Says)


def describe(result: Diff) -> str:
    lines = [f"As of {text.moment(result.as_of)}, these settings would change:", *result.remarks]
    for one in result.targets:
        lines += ["", f"{one.path} / {one.target}: {one.changed:,} of {counted(one.changed + one.unchanged, 'label')}"]
        for change in one.changes:
            examples = ", ".join(text.shortened(name, 60) for name in change.examples)
            lines.append(
                f"  {change.labels:>10,}  {_words(change.before)} -> {_words(change.after)}, such as {examples}"
            )
        if rest := one.changed - sum(change.labels for change in one.changes):
            lines.append(f"  {rest:>10,}  in other ways")
    return text.screen([*lines, "", "Nothing was written."])


def _words(says: Says | None) -> str:
    if says is None:
        return "no label"
    value = "" if says.value is None else f" {text.shortened(str(says.value), 40)}"
    remarks = says.gaps or ([] if says.eligible or says.value is None else ["not eligible"])
    return says.observation_state + value + (f" ({', '.join(remarks)})" if remarks else "")
