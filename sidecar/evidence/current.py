"""Finds the last revision of each label as of a time, among those that a question is about.

A label can leave a period: its decision time is the recommendation's until the decision record comes. So the search
has three steps, each of which reads only a few columns.

1. Note the ids of the revisions that fit the question.
2. Read the keys of every revision of those ids that was recorded as late as the first of them, in whatever period.
   Whether a revision is the last depends only on those that follow it.
3. Read the wanted columns of the last revisions that still fit.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Database
from msgspec.structs import replace

from sidecar.evidence import scratch
from sidecar.ledger import Ledger
from sidecar.ledger.histories import Histories
from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import Condition, Numbers
from sidecar.ledger.typed_reading import read_typed
from sidecar.ledger.withdrawals import Withdrawal, reached_by, read_withdrawals
from sidecar.rules import ticks
from sidecar.rules.ledger import LABELS
from sidecar.rules.rulebook import PathRules

_KEYS = ("sequence", "decision_id", "revision", "recorded_time", "decision_time", "no_consent")
_NAMES = pa.schema({"decision_id": pa.string(), "case_id": pa.string()})
_HISTORIES = pa.schema({"decision_id": pa.string(), "first": pa.timestamp("us"), "last": pa.timestamp("us")})
_IN_ORDER = "PARTITION BY decision_id ORDER BY recorded_time, revision, sequence"
_IN_HISTORIES = "histories.decision_id = revisions.decision_id AND recorded_time BETWEEN first AND last"
# Sorting is slow, and most ids need none. If all the revisions have one decision time, only the very last counts, and
# that is the last to be written if no other was recorded later or has a higher number.
_CHOOSE_PLAIN = """
    CREATE OR REPLACE TABLE chosen AS
    SELECT max(sequence) AS sequence, NULL::BIGINT AS next, CASE WHEN (
        min(decision_time) = max(coalesce(decision_time, 'infinity'))
        AND arg_max(recorded_time, sequence) = max(recorded_time) AND arg_max(revision, sequence) = max(revision)
    ) IS NOT TRUE THEN decision_id END AS unsorted
    FROM revisions WHERE recorded_time <= $as_of GROUP BY decision_id"""
# Histories are told apart as in `ledger.histories`. Of each, this takes the last revision that was recorded in time.
_CHOOSE_OTHERS = f"""
    INSERT INTO chosen BY NAME
    SELECT sequence, lead(revision) OVER ({_IN_ORDER}) AS next
    FROM revisions WHERE recorded_time <= $as_of
        AND decision_id IN (SELECT unsorted FROM chosen WHERE unsorted NOT NULL)
    QUALIFY next IS NULL OR next <= revision"""
# One decision that was taken in twice, as after `keep` was raised, must not count twice.
_SUPERSEDE = """
    DELETE FROM chosen WHERE sequence IN (
        SELECT sequence FROM revisions SEMI JOIN chosen USING (sequence)
        WHERE decision_id IN (
            SELECT decision_id FROM revisions SEMI JOIN (FROM chosen WHERE next IS NOT NULL) USING (sequence))
        QUALIFY row_number() OVER
        (PARTITION BY decision_id, decision_time ORDER BY recorded_time DESC, revision DESC, sequence DESC) > 1)"""
# Consent is withdrawn by any later revision of the same history, even after the as-of.
_WITHDRAWN = f"""
    CREATE OR REPLACE TABLE withdrawn AS
    WITH starts AS (
        SELECT *, revision <= lag(revision, 1, -1) OVER in_order AS starts, row_number() OVER in_order AS place
        FROM revisions WHERE decision_id IN (SELECT decision_id FROM revisions WHERE no_consent)
        WINDOW in_order AS ({_IN_ORDER})
    ), numbered AS (
        SELECT *, sum(starts::INT) OVER (PARTITION BY decision_id ORDER BY place) AS history FROM starts
    )
    SELECT sequence AS line FROM numbered
    QUALIFY max(place) FILTER (no_consent) OVER (PARTITION BY decision_id, history) >= place"""


def naive(time: datetime) -> datetime:
    """A time as the database holds it: in UTC, with no time zone."""
    return time.astimezone(UTC).replace(tzinfo=None)


class CurrentLabels:
    """The labels of one path and target as they stood at a time, less the erased ones.

    A reused id has a label for each of its decisions, which differ in `decision_time`.
    """

    def __init__(
        self, database: Database, ledger: Ledger, path: PathRules, target: str, as_of: datetime | None
    ) -> None:
        self._database, self._ledger, self._path, self._target, self._as_of = database, ledger, path, target, as_of

    def read(self, names: Collection[str], only: Only, *conditions: Condition) -> Iterator[pa.Table]:
        """These typed columns of the last revisions that fit.

        It makes the table `withdrawn`, with the `line` of each one whose consent has been withdrawn.
        """
        self._choose(only, conditions)
        database = self._database
        ((first, last),) = database.execute("SELECT min(decision_time), max(decision_time) FROM revisions").fetchall()
        numbers = Numbers(database.execute("SELECT sequence FROM chosen").fetchnumpy()["sequence"])
        database.execute("DROP TABLE revisions; DROP TABLE chosen")
        if first and last and last < datetime.max and not (only.start or only.end):  # It spares opening other files.
            only = replace(only, start=first.replace(tzinfo=UTC), end=last.replace(tzinfo=UTC) + ticks.MICROSECOND)
        return self.read_again(numbers, names, only, *conditions) if len(numbers.sorted) else iter(())

    def read_again(self, numbers: Numbers, names: Collection[str], only: Only, *also: Condition) -> Iterator[pa.Table]:
        """The revisions that have these numbers, and fit."""
        only = replace(only, path=self._path.name)
        return read_typed(self._ledger, LABELS, names, only, numbers.in_column("sequence"), *also)

    def _choose(self, only: Only, conditions: Collection[Condition]) -> None:
        """Make the table `chosen`, of the last revisions that fit, and of some others of the same ids."""
        database, by_case = self._database, any(one.decision_id is None for one in self._withdrawals)
        names = (*_KEYS, "case_id") if by_case else _KEYS
        revisions = self._revisions(names, only, conditions) if self._as_of else ()
        scratch.fill(database, "revisions", "FROM batch", scratch.schema_of(LABELS, names), revisions)
        self._mark_withdrawals()
        self._leave_out_erased()
        for query in (_CHOOSE_PLAIN, _CHOOSE_OTHERS):
            database.execute(query, {"as_of": self._as_of and naive(self._as_of)})
        database.execute("DELETE FROM chosen WHERE unsorted IS NOT NULL")
        if database.execute("FROM chosen WHERE next IS NOT NULL LIMIT 1").fetchall():
            database.execute(_SUPERSEDE)
        database.execute(_WITHDRAWN)

    def _revisions(self, names: Collection[str], only: Only, conditions: Collection[Condition]) -> Iterator[pa.Table]:
        ours = Only(path=self._path.name, target=self._target)
        if only == Only() and not conditions:
            return read_typed(self._ledger, LABELS, names, ours)
        hashes, times = list[Any](), list[datetime]()
        fitting = replace(only, path=ours.path, target=ours.target)
        for table in read_typed(self._ledger, LABELS, ["decision_hash", "recorded_time"], fitting, *conditions):
            hashes.append(pc.unique(table["decision_hash"]).to_numpy())
            times.append(pc.min(table["recorded_time"]).as_py())
        if not hashes:
            return iter(())
        of_those = Numbers(np.concatenate(hashes)).in_column("decision_hash")
        return read_typed(self._ledger, LABELS, names, replace(ours, recorded_since=min(times)), of_those)

    @cached_property
    def _withdrawals(self) -> list[Withdrawal]:
        return read_withdrawals(self._ledger, [self._path.name]) if self._as_of else []

    def _mark_withdrawals(self) -> None:
        """The journal's withdrawals reach forgotten labels too. Only those that name one of these are followed up."""
        if not self._withdrawals:
            return
        names = [(one.decision_id, one.case_id if one.decision_id is None else None) for one in self._withdrawals]
        scratch.fill_with_rows(self._database, "names", _NAMES, names)
        wanted = {
            name
            for column in _columns_given(names)
            for name in self._database.execute(
                f"SELECT DISTINCT names.* FROM revisions JOIN names USING ({column})"
            ).fetchall()
        }
        withdrawals = [one for one, name in zip(self._withdrawals, names, strict=True) if name in wanted]
        self._list(reached_by(withdrawals, self._ledger, {self._path.name: self._path}))
        self._database.execute(f"UPDATE revisions SET no_consent = true FROM histories WHERE {_IN_HISTORIES}")

    def _leave_out_erased(self) -> None:
        """As `Erasures.left_of` does for one record."""
        if not (erasures := self._ledger.erasures):
            return
        ours = Only(path=self._path.name, target=self._target)
        cases = [name for path, name in erasures.cases if path == ours.path and name is not None]
        of_cases = read_typed(
            self._ledger, LABELS, ["sequence"], replace(ours, cases=cases, erased_by=erasures.entries)
        )
        scratch.fill(self._database, "of_cases", "FROM batch", scratch.schema_of(LABELS, ["sequence"]), of_cases)
        names = [(name, None) for path, name in erasures.decisions if path == ours.path]
        scratch.fill_with_rows(self._database, "names", _NAMES, names)
        self._list(erasures.shared)
        self._database.execute("DELETE FROM revisions USING of_cases WHERE of_cases.sequence = revisions.sequence")
        self._database.execute("DELETE FROM revisions USING names WHERE names.decision_id = revisions.decision_id")
        self._database.execute(f"DELETE FROM revisions USING histories WHERE {_IN_HISTORIES}")

    def _list(self, histories: Histories) -> None:
        rows = [
            (one.decision_id, naive(one.first_recorded), naive(one.last_recorded))
            for of_id in histories.values()
            for one in of_id
            if (one.path, one.target) == (self._path.name, self._target)
        ]
        scratch.fill_with_rows(self._database, "histories", _HISTORIES, rows)


def _columns_given(names: Collection[tuple[str | None, str | None]]) -> list[str]:
    return [column for at, column in enumerate(_NAMES.names) if any(name[at] is not None for name in names)]
