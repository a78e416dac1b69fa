"""Reads back the file that `sidecar sample` wrote, once a reviewer has filled in its column `value`."""

import math
from typing import Any

from sidecar.intake import review_keys
from sidecar.intake.formats.tables import fold
from sidecar.intake.reader import Decoded, Reader
from sidecar.parsing.faults import Undecodable
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Item
from sidecar.rules.records import Origin

COLUMNS = ("decision_id", "value", "review_key")
"""A table whose header has these columns is a sample's file."""
_OPTIONAL = ("event_time", "saw_model_output", "consent")
_BY_COLUMN = {fold(name): name for name in (*COLUMNS, *_OPTIONAL)}
_DAMAGED = "The row's review_key is missing or was changed: copy it from the file that `sidecar sample` wrote."
_MIXED_UP = (
    "The row's review_key belongs to another decision_id, as when only some columns are sorted: "
    "copy the values into the file that `sidecar sample` wrote."
)


class ReviewReader:
    """Turns the rows of one file into outcomes. The first row of each stratum also gives the record of its draw."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._strata: set[str] = set()

    def read(self, row: dict[str, Any], kind: Decoded, origin: Origin) -> list[Item]:
        """A row with no value is a review that has not come back, and gives no outcome."""
        cells = {_BY_COLUMN[fold(column)]: cell for column, cell in row.items() if fold(column) in _BY_COLUMN}
        try:
            stratum, decision_id = review_keys.decode(str(cells.pop("review_key", "")))
        except ValueError:
            return self._reader.refuse(Undecodable(_DAMAGED), to_json(cells), origin, kind)
        if not _could_show(decision_id, str(cells.get("decision_id", ""))):
            return self._reader.refuse(Undecodable(_MIXED_UP), to_json(cells), origin, kind)
        items = []
        if stratum.event_id not in self._strata:
            self._strata.add(stratum.event_id)
            items += self._reader.read_decoded(stratum.record(), "document", origin)
        if cells.get("value") is not None:
            review = {"type": "outcome", "event_time": stratum.as_of.isoformat(), **cells, "decision_id": decision_id}
            review |= {name: getattr(stratum, name) for name in ("path", "target", "source", "event_id")}
            review["sample_probability"] = stratum.size / stratum.population
            items += self._reader.read_decoded(review, kind, origin)
        return items


def _could_show(decision_id: str, cell: str) -> bool:
    """Whether the cell is this id, as written or as a spreadsheet would save it, such as `7` for `007`."""
    if cell.removeprefix("'").casefold() == decision_id.removeprefix("'").strip().casefold():
        return True
    try:
        shown, number = float(cell.replace(",", ".")), float(decision_id)
    except ValueError:
        return False
    digits = cell.upper().partition("E")[0].replace(",", "").replace(".", "")
    return math.isclose(shown, number, rel_tol=10.0 ** (1 - (len(digits) if "E" in cell.upper() else 15)))
