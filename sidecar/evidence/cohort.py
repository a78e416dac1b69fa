"""The cohort: the labels of one path and target, as they stood at a time, for decisions made in a period."""

import logging
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb
import pyarrow as pa
from msgspec import DecodeError, Struct

from sidecar.errors import SidecarError
from sidecar.evidence import at_age, columns, draws, entries, loading, scratch, statistics
from sidecar.evidence.current import naive as naive
from sidecar.evidence.errors import NotApplicable
from sidecar.evidence.statistics import Sums
from sidecar.evidence.summing import Cases, sums_query
from sidecar.ledger import Ledger, open_ledger
from sidecar.ledger.base import rfc3339
from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import Condition
from sidecar.settings import Settings
from sidecar.settings.paths import PathSettings

_log = logging.getLogger(__name__)

Parameters = Mapping[str, Any] | Sequence[Any] | None
Term = str | tuple[str, str]
"""SQL for a row's value, or for its value and its weight."""
Once = bool | Literal["marked"]
"""A promise about a source, which saves grouping it by `case_id`.

True: each label has at most one row in a group, with its `shared_case`. "marked": a label may have more, and then they
have a `shared_case` too.
"""
CASES = "count(*) - count(shared_case) + count(DISTINCT shared_case)"
"""The number of cases among rows that are each a different label. It is much quicker than counting their ids."""


class Within(NamedTuple):
    """A mean whose interval allows for skew, and for values that are too rare to have been seen."""

    term: str
    weight: str = "1"
    limits: tuple[float, float] | None = None
    """The least and the most that a value can be. Without them, the extremes that were seen are used."""


class Scope(Struct, frozen=True, rename={"start": "from", "end": "to"}):
    path: str
    target: str
    as_of: datetime | None
    """None when the ledger has read nothing."""
    start: datetime | None
    end: datetime | None

    def describe(self) -> str:
        period = "".join(f" {word} {rfc3339(t)}" for word, t in (("from", self.start), ("before", self.end)) if t)
        as_of = f"as of {rfc3339(self.as_of)}" if self.as_of else "in a ledger that has read nothing"
        return f"Path {self.path}, target {self.target}, {as_of}" + (period and f", decisions{period}")


class Cohort:
    """A DuckDB database with the view `cohort` (see `columns`), and the tables `quarantine` and `journal`.

    It holds only the period's labels. `anywhere` fetches what a question needs to know of the others.

    The view has three weights. `independent_weight` goes with the `independent` reading. `weight` goes with `value`
    among labels that were all drawn. `stands_for` goes with `value` where drawn labels are mixed with routine ones.

    SQL is only ever the program's own. Users' text goes in as parameters.
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        ledger: Ledger,
        settings: Settings,
        scope: Scope,
        loader: loading.Loader,
        age: timedelta | None = None,
    ) -> None:
        self.age = age
        """If set, each label has been judged on only this much of its window."""
        self.database, self.ledger, self.settings, self.scope = database, ledger, settings, scope
        self.loader = loader
        self.path = settings.paths[scope.path]
        self.target = self.path.targets[scope.target]
        self.rules = self.path.rules(scope.path)
        edges = self.path.score_bands
        inner = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
        self.bands = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} and over"] if edges else ["any"]
        """The names of the score bands, by the column `band`. A score on an edge is in the band above it."""
        band = " + ".join(["score::BOOLEAN::INT * 0", *(f"(score >= '{edge!r}'::DOUBLE)::INT" for edge in edges)])
        database.execute(
            f"""CREATE VIEW cohort AS SELECT *, {band} AS band, if(by_draw, weight, 1) AS stands_for,
                map_from_entries(attribute_entries) AS attributes FROM labels"""
        )
        self.sampling = draws.weigh_reviews(database, scope.path, scope.target, self.anywhere)
        """The draws of `sidecar sample` that cover the cohort. The weights allow for reviews that never came back."""
        found = self.one(
            f"""SELECT count(*) AS size, {CASES} AS cases, count(value_text) AS texts,
               count(*) FILTER (value NOT IN (0, 1)) AS amounts, count(*) FILTER (list_contains(ineligible, ?)) AS wrong
               FROM cohort""",
            [loading.WRONG_TYPE],
        )
        self.size: int = found["size"]
        self.cases: int = found["cases"]
        self.wrong_type: int = found["wrong"]
        """How many labels have a value that does not fit the target's type. None of them is eligible."""
        self.unrevised = ledger.unrevised_decisions if scope.as_of == ledger.clock else 0
        """How many decisions still follow earlier rules. It is 0 unless the ledger is read as of its clock."""
        is_text = self.target.type == "category" or found["texts"]
        self.values = "text" if is_text else "number" if found["amounts"] else "binary"
        """What kind of values its labels have. Numbers that are all 0 or 1 are binary."""

    def names_of(self, source: str) -> list[str]:
        """A source's present name, then its former ones, which forgotten labels and the journal still use."""
        name = self.rules.source_name(source)
        return [name, *(earlier for earlier, now in self.rules.renamed.items() if now == name)]

    def anywhere(self, names: Collection[str], only: Only, *conditions: Condition) -> str:
        """The name of a table that has at least the labels that fit, whenever they were decided, with these columns.

        The next call may replace it.
        """
        if self.scope.start is None and self.scope.end is None:
            return "labels"
        self.loader.load("anywhere", names, only, *conditions)
        return "anywhere"

    @contextmanager
    def of_all_time(self) -> Iterator["Cohort"]:
        """The same cohort with no period, or with all the time that a truncated ledger has whole."""
        scope = self.scope
        if scope.start is None and scope.end is None:
            yield self
        else:
            chosen: dict[str, Any] = {"path": scope.path, "target": scope.target, "as_of": scope.as_of, "age": self.age}
            start = truncation.whole_from(self.path.clock_skew) if (truncation := self.ledger.truncation) else None
            with open_cohort(self.settings, self.ledger, start=start, **chosen) as whole:
                yield whole

    def rows(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        result = self.database.execute(sql, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def one(self, sql: str, parameters: Parameters = None) -> dict[str, Any]:
        return self.rows(sql, parameters)[0]

    def outcome_rates(
        self,
        shares: Mapping[str, Term] | None = None,
        means: Mapping[str, Term | Within] | None = None,
        *,
        weight: str = "1",
        **how: Any,
    ) -> list[dict[str, Any]]:
        """`ratios`, with the mean of the column `value`, weighted by `weight`, as `outcome_rate`. Text has no mean."""
        shares, means = dict(shares or {}), dict(means or {})
        if self.values == "number":
            means["outcome_rate"] = Within("value", weight)
        else:
            shares["outcome_rate"] = ("value = 1" if self.values == "binary" else "NULL", weight)
        return self.ratios(shares, means, **how)

    def ratios(
        self,
        shares: Mapping[str, Term] | None = None,
        means: Mapping[str, Term | Within] | None = None,
        *,
        by: Mapping[str, str] | None = None,
        source: str = "cohort",
        parameters: Mapping[str, Any] | None = None,
        once: Once = False,
    ) -> list[dict[str, Any]]:
        """For each group of `by`, in order: its keys, `rows`, `cases`, and a `Ratio` under each name.

        A share is an expression that is true or false, and a mean is a number. Either may come with a weight.
        Rows on which it is null are not in its denominator. Without `by` there is exactly one group.
        """
        shares, means = shares or {}, means or {}
        groups = self.sums({**shares, **means}, by=by, source=source, parameters=parameters, once=once)
        for group in groups:
            for name in shares:
                group[name] = statistics.share(group[name])
            for name, term in means.items():
                sums = group[name]
                group[name] = (
                    statistics.within(sums, term.limits) if isinstance(term, Within) else statistics.mean(sums)
                )
        return groups

    def sums(
        self,
        terms: Mapping[str, Term | Within],
        *,
        by: Mapping[str, str] | None = None,
        source: str = "cohort",
        parameters: Mapping[str, Any] | None = None,
        once: Once = False,
    ) -> list[dict[str, Any]]:
        """As `ratios`, but with the `Sums` of each term."""
        by = by or {}
        cases = Cases.BY_ID
        if once or source == "cohort":
            cases = Cases.ALL_ALONE if self.cases == self.size and once != "marked" else Cases.BY_SHARED_CASE
        pairs = [(term, "1") if isinstance(term, str) else (term[0], term[1]) for term in terms.values()]
        found = self.database.execute(sums_query(source, by.values(), pairs, cases), parameters).fetchall()
        groups, width = [], len(Sums._fields)
        for row in found:
            group = dict(zip([*by, "rows", "cases"], row, strict=False))
            for i, name in enumerate(terms):
                at = len(by) + 2 + width * i
                group[name] = Sums(*row[at : at + width])
            groups.append(group)
        return groups


@contextmanager
def open_cohort(
    settings: Settings,
    ledger: Path | Ledger | None = None,
    *,
    path: str | None = None,
    target: str | None = None,
    as_of: datetime | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    latest: timedelta | None = None,
    age: timedelta | None = None,
    names: Collection[str] = columns.ALL,
) -> Iterator[Cohort]:
    """Read a cohort from a folder, an open ledger, or else the configured topics.

    `latest` is the length of a period that ends at `end`, or else where labels should have had time to mature.
    With `age`, each label is judged on only that much of its window. `names` are the columns to read.
    """
    path = _choose("path", path, list(settings.paths))
    target = _choose("target", target, list(settings.paths[path].targets))
    if start and end and start >= end:
        raise SidecarError(f"--from {rfc3339(start)} is not before --to {rfc3339(end)}")
    if start and latest is not None:
        raise SidecarError("give --from or --latest, not both")
    window = settings.paths[path].targets[target].window
    if age is not None and not timedelta(0) < age <= window:
        raise NotApplicable(f"--at-age must be above 0, and no longer than the window of target {target}")
    with ExitStack() as stack:
        if not isinstance(ledger, Ledger):
            ledger = stack.enter_context(open_ledger(settings, ledger))
        as_of = ledger.as_of(as_of)
        if as_of and latest is not None:
            end = end or as_of - (age or window) - _time_to_settle(settings.paths[path], target)
            start = end - latest
        start = _whole_start(ledger, settings.paths[path].clock_skew, start, end, may_shorten=latest is not None)
        scope = Scope(path, target, as_of, start, end)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-")))
        database = stack.enter_context(closing(scratch.connect(folder)))
        try:
            try:
                rules = settings.paths[path].rules(path)
                loader = loading.Loader(database, ledger, rules, target, as_of)
                entries.load_journal(
                    database, ledger, as_of, ["policy", "draw", *(at_age.JOURNAL_TYPES if age else ())]
                )
                entries.load_quarantine(database, ledger, as_of)
                if age and as_of:
                    at_age.rejudge(database, loader, rules, target, as_of, age)
                loader.load_cohort(names, Only(start=start, end=end))
                cohort = Cohort(database, ledger, settings, scope, loader, age)
            except (duckdb.InvalidInputException, duckdb.ConversionException, pa.ArrowInvalid, DecodeError) as error:
                raise SidecarError(f"{ledger.name} holds a damaged record: {str(error)[:200]}") from None
            yield cohort
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            cause = str(error).partition("\n")[0]
            raise SidecarError(f"the analysis ran out of room in {folder.parent} (set TMPDIR): {cause}") from None


def _whole_start(
    ledger: Ledger, skew: timedelta, start: datetime | None, end: datetime | None, *, may_shorten: bool
) -> datetime | None:
    """Refuse a period that the ledger has only part of.

    That of `--latest` is shortened instead: its start moves anyway, and a scheduled run has nobody to give it another.
    """
    if ledger.truncation is None or ledger.is_whole_from(start, skew):
        return start
    safe, cause = ledger.truncation.whole_from(skew), ledger.truncation.describe()
    if may_shorten and end and safe < end:
        _log.warning("Warning: %s, so the period of --latest is shortened to begin at %s.", cause, rfc3339(safe))
        return safe
    advice = f"give --from {rfc3339(safe)} or later"
    if end and end <= safe:
        advice = f"it ends at {rfc3339(end)}, and the first safe --from is {rfc3339(safe)}"
    raise SidecarError(f"{cause}, and what is left of this period would give wrong figures: {advice}")


def _time_to_settle(path: PathSettings, target: str) -> timedelta:
    """How long after its window a label should be mature."""
    wait = max(path.link_wait, path.action_wait or path.link_wait)
    return path.targets[target].grace + wait


def _choose(kind: str, name: str | None, declared: list[str]) -> str:
    if name is None and len(declared) > 1:
        raise SidecarError(f"choose a {kind} with --{kind}: the settings have {', '.join(declared)}")
    if name is not None and name not in declared:
        raise SidecarError(f"there is no {kind} {name}: the settings have {', '.join(declared)}")
    return name or declared[0]
