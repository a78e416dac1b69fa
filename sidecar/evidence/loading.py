"""Fills the scratch database with labels."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime

import pyarrow as pa
from duckdb import DuckDBPyConnection as Database

from sidecar.errors import SidecarError
from sidecar.evidence import columns, scratch
from sidecar.evidence.current import CurrentLabels
from sidecar.ledger import Ledger
from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import Condition
from sidecar.ledger.typed_reading import typed_lines
from sidecar.rules import rulebook
from sidecar.rules.ledger import LABELS, STATES
from sidecar.rules.values import read_value

WRONG_TYPE = "wrong_type"
_WITH_WITHDRAWALS = """(
    SELECT * EXCLUDE (gone) REPLACE (eligible AND gone IS NOT TRUE AS eligible,
        if(gone, list_append(ineligible, 'no_consent'), ineligible) AS ineligible)
    FROM (SELECT *, sequence IN (FROM withdrawn) AND NOT list_contains(ineligible, 'no_consent') AS gone FROM batch))"""


class Loader:
    """Makes tables of the last revisions of a target's labels. The key of each is `line`."""

    def __init__(
        self, database: Database, ledger: Ledger, path: rulebook.PathRules, target: str, as_of: datetime | None
    ) -> None:
        self._database, self._ledger, self._target = database, ledger, path.targets[target]
        self.current = CurrentLabels(database, ledger, path, target, as_of)
        self.rejudge: Callable[[bytes], bytes] | None = None
        """If set, each label's JSON goes through this first."""

    def load(self, table: str, names: Collection[str], only: Only, *conditions: Condition) -> None:
        """A table with these typed columns."""
        self._load(table, columns.AS_THEY_ARE, names, only, conditions)

    def load_cohort(self, names: Collection[str], period: Only) -> None:
        """The table `labels`. Its `shared_case` numbers the cases that have several labels, and is otherwise null."""
        database, target = self._database, self._target
        database.execute("SET VARIABLE censored_by = ?::VARCHAR[]", [list(target.censored_by)])
        database.execute("SET VARIABLE revealed_by = ?::VARCHAR[]", [list(target.revealed_by or ()) or None])
        self._load("labels", columns.AS_COHORT, names, period, ())
        self._refuse_damage()
        self._mark_wrong_types()
        database.execute(
            """UPDATE labels SET shared_case = shared.line
               FROM (SELECT case_id, min(line) AS line FROM labels GROUP BY case_id HAVING count(*) > 1) AS shared
               WHERE shared.case_id = labels.case_id"""
        )

    def _load(
        self, table: str, select: str, names: Collection[str], only: Only, conditions: Collection[Condition]
    ) -> None:
        names = ["sequence", *names]
        tables = self.current.read(["sequence", "json"] if self.rejudge else names, only, *conditions)
        if self.rejudge:
            tables = typed_lines(self._ledger, LABELS, names, _rejudged(tables, self.rejudge))
        rows = _WITH_WITHDRAWALS if "ineligible" in names else "batch"
        scratch.fill(self._database, table, f"SELECT {select} FROM {rows}", scratch.schema_of(LABELS, names), tables)

    def _refuse_damage(self) -> None:
        broken = self._database.execute(
            """SELECT min(decision_id) FROM labels WHERE case_id IS NULL OR decision_time IS NULL OR window_end IS NULL
               OR traceable IS NULL OR eligible IS NULL OR NOT coalesce(list_contains(?, observation_state), false)
               OR has_value AND value_text IS NULL AND NOT coalesce(isfinite(value), false)""",
            [list(STATES)],
        ).fetchall()[0][0]
        if broken is not None:
            raise SidecarError(
                f"{self._ledger.name}: the label of decision {broken} is damaged: a field is missing or unreadable"
            )

    def _mark_wrong_types(self) -> None:
        """Make a label ineligible if its value does not fit the target's type.

        A forgotten label is never revised, so it can hold a value from before the type was changed.
        """
        database, target = self._database, self._target
        fits, parameters = "value IS NOT NULL", []
        if target.type == "binary":
            fits = "value IN (0, 1)"
        elif target.type == "category":
            texts = database.execute("SELECT DISTINCT value_text FROM labels WHERE value_text IS NOT NULL").fetchall()
            fits = "value_text IN (SELECT unnest(?::VARCHAR[]))"
            parameters = [[text for (text,) in texts if read_value(target.type, target.classes, text) is not None]]
        database.execute(
            f"""UPDATE labels SET eligible = false, ineligible = list_append(ineligible, '{WRONG_TYPE}')
                WHERE has_value AND NOT coalesce({fits}, false)""",
            parameters,
        )


def _rejudged(tables: Iterator[pa.Table], rejudge: Callable[[bytes], bytes]) -> Iterator[tuple[int, bytes]]:
    for table in tables:
        lines = map(rejudge, table["json"].cast(pa.binary()).to_pylist())
        yield from zip(table["sequence"].to_pylist(), lines, strict=True)
