"""The SQL that gives the `Sums` of terms, with the case as the unit of evidence.

Grouping millions of rows by case is most of the cost of a measure, and most cases have one label. So a source can have
the column `shared_case`, which is null on a row that is its case's only one. Those rows are summed all together.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto


class Cases(Enum):
    """How a source tells its cases apart."""

    BY_ID = auto()
    BY_SHARED_CASE = auto()
    ALL_ALONE = auto()


class YesOrNo(str):
    """SQL for a value that is only ever true, false or null. Without weights, two counts give all its sums."""


def sums_query(source: str, by: Iterable[str], terms: Sequence[tuple[str, str]], cases: Cases) -> str:
    """Each row of the result has a group's keys, its rows, its cases, and then each term's sums in their order.

    A term is SQL for a value and for its weight.
    """
    keys = {f"k{i}": sql for i, sql in enumerate(by)}
    case = {Cases.BY_ID: "case_id", Cases.BY_SHARED_CASE: "shared_case", Cases.ALL_ALONE: None}[cases]
    per_row = [*(f"{sql} AS {key}" for key, sql in keys.items()), f"{case or 'NULL'} AS case_key"]
    per_case = [*keys, "count(*) AS n"]

    def total(of_case: str, of_lone_rows: str) -> str:
        """`of_case` is over one case's sums. `of_lone_rows` is the same for many cases of one row, as an aggregate."""
        if cases is Cases.BY_ID:
            return of_case
        per_case.append(f"{of_lone_rows} AS lone{len(per_case)}")
        lone = f"lone{len(per_case) - 1}"
        return f"if(case_key IS NULL, {lone}, {of_case})" if case else lone

    add = "sum" if cases is Cases.BY_ID else "fsum"  # Only a long sum needs its rounding errors carried.
    totals = [*keys, "coalesce(sum(n), 0)", f"coalesce(sum({total('1', 'count(*)')}), 0)"]
    for i, (value, weight) in enumerate(terms):
        v, w, y, m = f"v{i}", f"w{i}", f"y{i}", f"m{i}"
        per_row += [f"({value})::DOUBLE AS {v}", f"CASE WHEN {v} IS NOT NULL THEN ({weight})::DOUBLE END AS {w}"]
        of_y, of_m, of_ww, of_vv = (f"{add}({one})" for one in (f"{v} * {w}", w, f"{w} * {w}", f"{v} * {v} * {w}"))
        of_yy, of_ym, count = f"fsum(({v} * {w}) * ({v} * {w}))", f"fsum({v} * {w} * {w})", f"count({w})"
        least, most = f"min({v})", f"max({v})"
        if weight == "1":  # The database computes each distinct aggregate once.
            of_y = of_ym = f"{add}({v})"
            of_vv = of_yy = f"{add}({v} * {v})"
            of_m = of_ww = f"nullif(count({v}), 0)::DOUBLE"
            count = f"count({v})"
            if isinstance(value, YesOrNo):
                per_row[-2] = f"({value})::BOOLEAN AS {v}"
                of_y = of_ym = of_vv = of_yy = f"count_if({v})::DOUBLE"
                least, most = f"({of_y} = {of_m})::DOUBLE", f"if({count} > 0, ({of_y} > 0)::DOUBLE, NULL)"
        per_case += [f"{of_y} AS {y}", f"{of_m} AS {m}", f"{of_ww} AS ww{i}", f"{of_vv} AS vv{i}"]
        per_case += [f"{least} AS least{i}", f"{most} AS most{i}"]
        products = total(f"{y} * {y}", of_yy), total(f"{y} * {m}", of_ym), total(f"{m} * {m}", of_ww)
        totals.append(f"coalesce(sum({total(f'({m} IS NOT NULL)::INT', count)}), 0)")
        totals += [f"coalesce(fsum({one}), 0)" for one in (y, m, *products, f"ww{i}", f"vv{i}")]
        totals += [f"coalesce(min(least{i}), 0)", f"coalesce(max(most{i}), 0)"]
    groups = [*keys, "case_key"] if case else list(keys)
    return f"""SELECT {", ".join(totals)} FROM (
            SELECT {", ".join([*per_case, "case_key"] if case else per_case)}
            FROM (SELECT {", ".join(per_row)} FROM {source}) {f"GROUP BY {', '.join(groups)}" if groups else ""}
        ) {f"GROUP BY {', '.join(keys)} ORDER BY {', '.join(keys)}" if keys else ""}"""
