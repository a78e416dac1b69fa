"""The file that reviewers fill in. It shows nothing that the model, the policy or a routine source said."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any

from sidecar.errors import SidecarError
from sidecar.intake import review_keys
from sidecar.intake.review_keys import DrawnStratum
from sidecar.ledger.base import rfc3339

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def write(out: Path, rows: Iterable[dict[str, Any]], strata: Sequence[DrawnStratum], context: Sequence[str]) -> None:
    """`context` names columns such as `features.amount`. An existing file is kept, since it may hold reviews."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["decision_id", "case_id", "decision_time", *context, "value", "review_key"])
    for row in rows:
        maps = {"features": json.loads(row["features"] or "null") or {}, "attributes": row["attributes"] or {}}
        shown = [maps[part].get(name) for part, _, name in (column.partition(".") for column in context)]
        time = rfc3339(row["decision_time"].replace(tzinfo=UTC))
        key = review_keys.encode(strata[row["stratum"]], row["decision_id"])
        table.writerow([*map(_cell, [row["decision_id"], row["case_id"], time, *shown]), "", key])
    content = text.getvalue()
    try:  # Excel takes a file for UTF-8 only if it starts with a byte order mark.
        with out.open("x", encoding="ascii" if content.isascii() else "utf-8-sig", newline="") as file:
            file.write(content)
    except OSError as error:
        raise SidecarError(f"cannot write {out}: {error.strerror}") from None


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_STARTS_A_FORMULA) else value
    return "" if value is None else json.dumps(value, ensure_ascii=False)
