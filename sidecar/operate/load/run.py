"""Reads and sorts the files, stages their records, commits them as one load, and waits for the result."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct
from tqdm import tqdm

from sidecar.errors import SidecarError
from sidecar.intake import left_out
from sidecar.intake.privacy import Privacy
from sidecar.join.loads import Commit, Load
from sidecar.operate import text, vouch
from sidecar.operate.deployment import Deployment
from sidecar.operate.load import reviews
from sidecar.operate.load.completeness import Completeness
from sidecar.operate.load.reading import Files, Reading
from sidecar.operate.load.scratch import scratch_folder
from sidecar.operate.load.watching import Snapshot, Watcher
from sidecar.operate.quarantine.entries import open_entries
from sidecar.operate.status import LOST_LOAD
from sidecar.rules.messages import Arrival, Item
from sidecar.runtime.loads import topic
from sidecar.runtime.loads.blocks import Packer
from sidecar.runtime.loads.folder import StagingFolder
from sidecar.runtime.replay.ordering import Sorter, timed, with_notices
from sidecar.terminal import counted

_PEEKED = 1000
_RESULTS = ("accepted", "duplicate", "quarantined", "erased")
_SETTLING = timedelta(seconds=1)
"""A source's reports of one second take effect together, so a load's vouch can count this much after the load."""


class Vouch(Struct):
    path: str
    source: str
    since: datetime
    until: datetime
    withheld: str | None
    """Why it was not sent, or None if it was."""


class Loaded(Struct):
    accepted: int
    duplicate: int
    refused: int
    erased: int
    filtered: int
    """The rows that gave no record."""
    unjoined_outcomes: int
    vouches: list[Vouch]
    notes: list[str]

    def text(self) -> str:
        total = self.accepted + self.duplicate + self.refused + self.erased
        lines = [
            f"Read {total:,} records: {self.accepted:,} accepted, {self.duplicate:,} duplicates, "
            f"{self.refused:,} refused" + (f", {self.erased:,} discarded as erased." if self.erased else "."),
            *self.notes,
        ]
        if self.refused:
            lines.append("To see what was refused, run `sidecar quarantine list`.")
        if self.unjoined_outcomes:
            lines.append(
                f"Warning: {counted(self.unjoined_outcomes, 'outcome')} found no decision. Load the decisions before "
                "keep has passed. If they are loaded already, check the ids, or their labels will read silence."
            )
        for one in self.vouches:
            name, span = f"{one.source} on path {one.path}", f"{text.exact(one.since)} to {text.exact(one.until)}"
            lines.append(
                f"Did not vouch for {name}, since {one.withheld}"
                if one.withheld
                else f"Vouched for {name}, from {span}."
            )
        return text.screen(lines)


def load(
    deployment: Deployment, files: Files, claims: Sequence[vouch.Claim], wait_s: float, *, replaces: bool = False
) -> Loaded | reviews.Reviews:
    checks = [Completeness(deployment.settings, claim) for claim in claims]
    reading = Reading(deployment.settings, checks)
    items = reading.items(files)
    first, items = _first_arrival(items)
    if first and reviews.begins_a_sample(first):
        if claims:
            raise SidecarError("nothing was sent: a sample's reviews are not all of a source, so leave out --complete")
        return reviews.send(deployment, items, wait_s)
    deployment.require_these_settings()
    with Watcher(deployment) as watcher:
        if watcher.case_fingerprint() != Privacy(deployment.settings).case_fingerprint:
            raise SidecarError("the sidecar stores case ids under other [privacy] settings: give this command the same")
        try:
            with scratch_folder() as scratch:
                sorter = sort(deployment, reading, items, scratch)
                _await_turn(watcher, wait_s, replaces)
                _note_quarantine(deployment, checks, files)
                records = records_to_send(deployment, reading, sorter, checks, scratch, datetime.now(UTC))
                commit = _commit(deployment, watcher, Packer(replaces=replaces), records)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise SidecarError(f"cannot sort the records in {tempfile.gettempdir()} ({cause}): set TMPDIR") from None
        return _result(*_await_result(watcher, commit, wait_s), reading, checks)


def _first_arrival(items: Iterator[Item]) -> tuple[Arrival | None, Iterator[Item]]:
    """Also return the items from their start."""
    peeked = []
    for item in islice(items, _PEEKED):
        peeked.append(item)
        if type(item) is Arrival:
            return item, chain(peeked, items)
    return None, chain(peeked, items)


def sort(deployment: Deployment, reading: Reading, items: Iterable[Item], scratch: Path) -> Sorter:
    sorter = Sorter(scratch)
    sorter.extend(with_notices(reading.noted(timed(items)), deployment.settings.rulebook()))
    if reading.refused and not reading.matters:
        raise SidecarError(f"nothing was sent, since no row can be used. {reviews.named(reading.examples)}")
    return sorter


def _await_turn(watcher: Watcher, wait_s: float, replaces: bool) -> None:
    """Wait until the sidecar has caught up, so that its ledger shows every earlier load."""
    goal = datetime.now(UTC)
    with tqdm(desc="Waiting for the sidecar to catch up", bar_format="{desc}", leave=False, disable=None):
        last = watcher.wait_until(lambda now: now.has_lost_load or bool(now.clock and now.clock > goal), wait_s)
    if last is None:
        raise SidecarError(f"nothing was sent, since the sidecar has not moved in {wait_s:g} s: see `sidecar status`")
    if last.has_lost_load and not replaces:
        raise SidecarError(f"nothing was sent, since the clock is held by {LOST_LOAD}")


def _note_quarantine(deployment: Deployment, checks: Sequence[Completeness], files: Files) -> None:
    if checks:
        with deployment.ledger() as ledger:
            entries = open_entries(ledger).values()
        for check in checks:
            check.note_quarantine(entries, {str(file) for file, _ in files})


def records_to_send(
    deployment: Deployment,
    reading: Reading,
    sorter: Sorter,
    checks: Sequence[Completeness],
    scratch: Path,
    now: datetime,
) -> Iterator[Item]:
    """Everything that the load brings, in order."""
    items = sorter.finish(now)
    with ExitStack() as stack:
        if reading.repeats.are_possible:
            items = reading.repeats.marked(items, stack.enter_context(deployment.ledger()), scratch)
        for item in tqdm(items, "Sending", sorter.count, leave=False, unit=" records", disable=None):
            for check in checks:
                check.note_sent(item)
            yield item
    yield from reading.notes(now)
    yield from (one.heartbeat(now) for one in checks if not one.objection())


def _commit(deployment: Deployment, watcher: Watcher, packer: Packer, records: Iterator[Item]) -> Commit:
    if deployment.folder:
        return StagingFolder(deployment.folder).stage_and_commit(packer, records)
    kafka = deployment.settings.kafka
    topic.send_commit(kafka, commit := topic.stage(kafka, watcher.admin, packer, records))
    return commit


def _await_result(watcher: Watcher, commit: Commit, wait_s: float) -> tuple[Snapshot, Load]:
    unseen_after = datetime.now(UTC) + timedelta(seconds=wait_s)
    with tqdm(desc="Joining", total=commit.records, leave=False, unit=" records", disable=None) as bar:

        def has_ended(now: Snapshot) -> bool:
            found = now.load_of(commit)
            is_stuck = now.has_lost_load and bool(found or not commit.replaces)
            if found is None:
                return is_stuck or bool(now.clock and now.clock > unseen_after)
            bar.update(now.total(found, *_RESULTS) - bar.n)
            if derived := now.total(found, "derived"):
                bar.set_postfix_str(f"{derived:,} decisions labelled")
            return is_stuck or found.is_over(now.clock and now.clock - _SETTLING)

        if (last := watcher.wait_until(has_ended, wait_s)) is None:
            raise SidecarError(
                f"the load is stored, and the sidecar has not moved in {wait_s:g} s. It will take effect by itself "
                "once the sidecar goes on: see `sidecar status`"
            )
    if last.has_lost_load:
        raise SidecarError(f"the clock is held by {LOST_LOAD}")
    if (found := last.load_of(commit)) is None:
        raise SidecarError("the sidecar has not taken up the load: upgrade every worker, then run it again")
    return last, found


def _result(last: Snapshot, found: Load, reading: Reading, checks: Sequence[Completeness]) -> Loaded:
    vouches = [
        Vouch(one.path.name, one.claim.source, one.claim.since, one.claim.until, one.objection()) for one in checks
    ]
    accepted, duplicate, refused, erased, unjoined = (last.total(found, name) for name in (*_RESULTS, "unjoined"))
    accepted -= sum(not one.withheld for one in vouches)
    tally = reading.counts.tally
    filtered = sum(count for key, count in tally.items() if key[0] == left_out.MESSAGES and key[2] != left_out.READ)
    unvouched = reading.uncovered() - {(one.path, one.source) for one in vouches}
    notes = [*reading.counts.lines()] + [
        f"The silence of {source} on path {path} is no evidence for these files yet. Once all of its outcomes are in, "
        "give --complete, or run `sidecar vouch`."
        for path, source in sorted(unvouched)
    ]
    return Loaded(accepted, duplicate, refused, erased, filtered, unjoined, vouches, notes)
