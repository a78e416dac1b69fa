"""A change's position in its database's log, as one integer that grows with each change to a row."""

import re
from typing import Any

from sidecar.parsing.native_types import int_if_whole

_NO_POSITION = 0
_OWN_SEQUENCE = "map sequence to an integer column that grows with each change"
_SQL_SERVER_LSN = re.compile(r"([0-9a-f]{8}):([0-9a-f]{8}):([0-9a-f]{4})", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,19})\W{0,2}\Z")
_CONNECTOR_BY_FIELD = {"lsn": "postgresql", "pos": "mysql", "change_lsn": "sqlserver", "scn": "oracle"}


def sequence_of(source: dict[str, Any], op: str) -> int:
    """Raises ValueError, with what to do, if the change cannot be put in order.

    A snapshot's position is where streaming goes on, so the next change may have the same one. Its rows rank just
    below that. A row of a snapshot that has no position ranks below every change.
    """
    guessed = next((name for field, name in _CONNECTOR_BY_FIELD.items() if field in source), None)
    connector = source.get("connector") or guessed
    read = _READERS.get(str(connector))
    if connector and read is None:
        raise ValueError(f"the log positions of this connector cannot be put in order: {_OWN_SEQUENCE}")
    if read is None or (position := read(source, op)) is None:
        if op == "r":
            return _NO_POSITION
        raise ValueError(f"its log position is missing: list it in the transform's add.fields, or {_OWN_SEQUENCE}")
    if position >= 2**63:
        raise ValueError(f"the log position does not fit in 63 bits: {_OWN_SEQUENCE}")
    return position - 1 if op == "r" else position


def _number(value: Any) -> int | None:
    value = int_if_whole(value)
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 30:
        return int(value)
    return value if type(value) is int and value >= 0 else None


def _last_number(text: Any) -> int | None:
    found = _LAST_NUMBER.search(text[-30:]) if isinstance(text, str) else None
    return int(found[1]) if found else None


def _postgresql(source: dict[str, Any], op: str) -> int | None:
    """An incremental snapshot has no `lsn`, but its `sequence` ends with the position that the stream had reached."""
    if source.get("lsn") is None and op == "r":
        return _last_number(source.get("sequence"))
    return _number(source.get("lsn"))


def _mysql(source: dict[str, Any], op: str) -> int | None:
    """The rows of one event share its `pos`. Each takes at least a byte, so their sum stays below the next `pos`."""
    file, offset, row = _last_number(source.get("file")), _number(source.get("pos")), _number(source.get("row"))
    if file is None or offset is None or row is None or offset + row >= 10**12:
        return None
    return file * 10**12 + offset + row


def _sql_server(source: dict[str, Any], op: str) -> int | None:
    """An LSN has 80 bits: a virtual log file, a block's offset in units of 512 bytes, and a record in that block.

    Far fewer than 256 records fit in one unit, so a block's records stay below the next block's. The last bit is for
    an update that is logged as a delete and an insert with one LSN.
    """
    lsn = source.get("change_lsn") or (source.get("commit_lsn") if op == "r" else None)
    if not isinstance(lsn, str) or not (found := _SQL_SERVER_LSN.fullmatch(lsn)):
        return None
    file, block, record = (int(part, 16) for part in found.groups())
    within = (block * 256 + record) * 2 + (op != "d")
    return file * 2**38 + within if within < 2**38 else 2**63


def _oracle(source: dict[str, Any], op: str) -> int | None:
    return _number(source.get("scn"))


_READERS = {"postgresql": _postgresql, "mysql": _mysql, "mariadb": _mysql, "sqlserver": _sql_server, "oracle": _oracle}
