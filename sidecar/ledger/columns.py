"""Each stream's records as typed columns. The archive stores these, and every question is answered from them.

A column depends on its record alone, never on the settings. `json` is the whole record, exactly as it was written.
Values that can be a number or text, and maps of users' own, are JSON text inside the lists and structs.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.heads import Head, LabelHead
from sidecar.ledger.only import TAIL_START
from sidecar.rules.ledger import FORMAT, JOURNAL, LABELS, QUARANTINE, TRAINING

TEXT, INTEGER, NUMBER, FLAG, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us", "UTC")
_JSON = pa.json_()
_TEXTS, _SCORES = pa.list_(TEXT), pa.map_(TEXT, NUMBER)
_SQL_TYPES = {TEXT: "VARCHAR", INTEGER: "BIGINT", NUMBER: "DOUBLE", FLAG: "BOOLEAN", TIME: "TIMESTAMP", _JSON: "JSON"}

MACROS = """
CREATE MACRO as_number(v) AS TRY_CAST(v::VARCHAR AS DOUBLE);
CREATE MACRO as_text(v) AS CASE WHEN starts_with(v::VARCHAR, '"') THEN v ->> '$' END;
"""
"""Macros that read a JSON value as a number or as text. The text "1" is never taken for a number."""

Fields = dict[str, Any]
"""Arrow types by name."""
Column = tuple[Any, str]
"""An Arrow type, and SQL over the record's fields, which are in the struct `l`."""


def _all(kind: Any, names: str) -> Fields:
    return dict.fromkeys(names.split(), kind)


def _copied(fields: Fields, within: str = "l", prefix: str = "") -> dict[str, Column]:
    return {prefix + name: (kind, f'{within}."{name}"') for name, kind in fields.items()}


_TIMES = _all(TIME, "event_time recorded_time")
_HEAD = _all(TEXT, "path decision_id case_id") | {"recorded_time": TIME, "format": INTEGER}
_SAID = _all(TEXT, "model model_version recommended variant") | {"score": NUMBER, "scores": _SCORES}
_DECISION = _all(TEXT, "selected assignment") | _all(NUMBER, "threshold propensity") | {"position": INTEGER}
_POLICY = _all(TEXT, "id version digest")
_READING = pa.struct(
    _all(TEXT, "source kind basis")
    | {"value": _JSON, "sample_probability": NUMBER}
    | _all(FLAG, "model_derived saw_model_output")
)
_OUTCOME = _all(TEXT, "event_id decision_id case_id source corrects") | {"value": _JSON, "counted": FLAG} | _TIMES
_LABEL = {
    **_all(TEXT, "target observation_state source basis action rules"),
    **_all(FLAG, "traceable eligible overridden disagrees"),
    **_all(TIME, "decision_time window_end"),
    **_all(_TEXTS, "gaps ineligible"),
    "revision": INTEGER,
    "attributes": pa.map_(TEXT, TEXT),
    "other_recommendations": pa.list_(pa.struct(_SAID | {"shadow": FLAG} | _TIMES)),
    "actions": pa.list_(pa.struct(_all(TEXT, "action actor reason") | {"event_time": TIME})),
    "outcomes": pa.list_(pa.struct(_OUTCOME | {"sample_probability": NUMBER})),
    "readings": pa.list_(_READING),
}
_LABEL_PARTS = {
    "value": _JSON,
    "retracted": FLAG,
    "recommendation": pa.struct(_SAID | {"features": _JSON} | _TIMES),
    "decision": pa.struct(_DECISION | {"candidates": _TEXTS}),
    "policy": pa.struct(_POLICY),
}
_ENTRY = _all(TEXT, "target source policy_id policy_version reason") | _all(TIME, "since until")
_JOURNAL = _ENTRY | _all(TEXT, "type event_id topic digest") | {"event_time": TIME, "definition": _JSON}
_QUARANTINE = _ENTRY | _all(TEXT, "quarantine_id status subject record_type detail record")


def _first_reading(conditions: Iterable[str]) -> str:
    return "coalesce(" + ", ".join(f"[r FOR r IN l.readings IF {one}][1]" for one in conditions) + ")"


_ROUTINE = _first_reading(
    f"r.kind = '{kind}' AND r.basis = '{basis}' AND r.model_derived IS NOT TRUE"
    for kind in ("exposed", "proxy")
    for basis in ("observed", "silence")
)
"""The routine reading: the one that would give the value if there were no independent or adjudicated one."""
_IS_INDEPENDENT = """(r.kind = 'independent'
    OR r.kind = 'adjudicated' AND r.sample_probability IS NOT NULL AND r.saw_model_output IS NOT TRUE)"""
_INDEPENDENT = _first_reading(
    f"{_IS_INDEPENDENT} AND {first}" for first in ("r.source = l.source", "r.basis = 'observed'", "true")
)
"""The reading that is evidence from outside the loop. A ruling that was not drawn is none: an appeal chooses itself."""
_GIVER = _first_reading(["r.source = l.source"])
"""The reading that gives the label its value."""
_LAST_ACTION = "coalesce([a FOR a IN l.actions IF a.event_time <= l.window_end][-1], l.actions[1])"

_OF_ALL = {
    "sequence": (INTEGER, "sequence"),
    **_copied(_HEAD),
    # A search reads these far more quickly than the ids. `only.hash_of` gives the same numbers.
    **{f"{of}_hash": (INTEGER, f"(md5_number_lower(l.{of}_id) >> 1)::BIGINT") for of in ("decision", "case")},
}
_OF_LABEL: dict[str, Column] = {
    **_copied(_LABEL),
    "value": (NUMBER, "as_number(l.value)"),
    "value_text": (TEXT, "as_text(l.value)"),
    "has_value": (FLAG, "coalesce(l.value::VARCHAR <> 'null', false)"),
    "model_derived": (FLAG, f"{_GIVER}.model_derived IS TRUE"),
    "sample_probability": (NUMBER, f"{_GIVER}.sample_probability"),
    "retracted": (FLAG, "l.retracted IS TRUE"),
    **_copied(_SAID | {"features": _JSON}, "l.recommendation"),
    "recommendation_time": (TIME, "l.recommendation.event_time"),
    "recommendation_recorded_time": (TIME, "l.recommendation.recorded_time"),
    **_copied(_DECISION | {"candidates": _TEXTS}, "l.decision"),
    **_copied(_POLICY, "l.policy", "policy_"),
    "actor": (TEXT, f"{_LAST_ACTION}.actor"),
    "action_reason": (TEXT, f"{_LAST_ACTION}.reason"),
    "routine": (_READING, _ROUTINE),
    "independent": (_READING, _INDEPENDENT),
}
_FOR_QUESTIONS: dict[str, Column] = {
    "has_decision_record": (FLAG, "l.decision IS NOT NULL"),
    "no_consent": (FLAG, "list_contains(l.ineligible, 'no_consent') IS TRUE"),
    "model_versions": (
        _TEXTS,
        "list_prepend(l.recommendation.model_version, [o.model_version FOR o IN l.other_recommendations])",
    ),
    # The ids by which the reviews of a draw are found.
    "review_ids": (
        _TEXTS,
        """CASE WHEN list_count([o.sample_probability FOR o IN l.outcomes]) > 0
            THEN [o.event_id FOR o IN l.outcomes IF o.counted AND o.event_id IS NOT NULL] END""",
    ),
    # What was selected, and then each action that can hide or reveal the outcome.
    "steps": (
        _TEXTS,
        """list_prepend(l.decision.selected, [a.action FOR a IN l.actions
            IF a.event_time <= greatest(l.window_end, l.actions[1].event_time)])""",
    ),
    # For a value that was drawn: the kinds of reading that the label would have had anyway.
    "undrawn_kinds": (
        _TEXTS,
        f"""CASE WHEN {_GIVER}.sample_probability IS NOT NULL THEN
            [r.kind FOR r IN l.readings IF r.sample_probability IS NULL AND r.model_derived IS NOT TRUE] END""",
    ),
}
_FIELDS = {
    **dict.fromkeys((LABELS, TRAINING), _HEAD | _LABEL | _LABEL_PARTS),
    JOURNAL: _HEAD | _JOURNAL,
    QUARANTINE: _HEAD | _QUARANTINE | {"origin": pa.struct({"topic": TEXT})},
}
_COLUMNS = {
    **dict.fromkeys((LABELS, TRAINING), _OF_LABEL | _FOR_QUESTIONS),
    JOURNAL: _copied(_JOURNAL),
    QUARANTINE: _copied(_QUARANTINE) | {"topic": (TEXT, "l.origin.topic")},
}
_COLUMNS = {stream: _OF_ALL | own | {"json": (TEXT, "text")} for stream, own in _COLUMNS.items()}


def retyped(kind: Any, old: Any, new: Any) -> Any:
    """An Arrow type with `new` in place of `old`, at any depth of lists and structs."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: retyped(field.type, old, new) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(retyped(kind.value_type, old, new))
    return new if kind == old else kind


SCHEMAS = {
    stream: pa.schema({name: retyped(kind, _JSON, TEXT) for name, (kind, _) in columns.items()})
    for stream, columns in _COLUMNS.items()
}
WAREHOUSE = ("sequence", "path", "decision_id", "case_id", "recorded_time", *(n for n in _OF_LABEL if n != "retracted"))
"""The columns of a label that are of use outside the sidecar."""


def typed(
    stream: str, lines: Sequence[bytes], sequences: Any, where: str, names: Collection[str] | None = None
) -> pa.Table:
    """A row for each of these records, in order, with all the columns or only `names`.

    `where` names the ledger in the error that a damaged record raises. Give it a few tens of megabytes at a time.
    """
    import duckdb  # Reading an archive needs only the schemas.

    schema = SCHEMAS[stream] if names is None else pa.schema([SCHEMAS[stream].field(name) for name in names])
    needed = ["path", "decision_id", "target", "revision", "recorded_time"] if stream == LABELS else []
    sound = " AND ".join([f"coalesce(l.format = {FORMAT}, true)", *(f"l.{name} IS NOT NULL" for name in needed)])
    select = ", ".join(f'{_COLUMNS[stream][name][1]} AS "{name}"' for name in schema.names)
    select += f", starts_with(ltrim(text[:64]), '{{') AND {sound} AS is_sound"
    # Most of the cost is in making the fields, so only those that the columns use are asked for.
    shape = {name: _shape(kind) for name, kind in _FIELDS[stream].items() if f"l.{name}" in select.replace('"', "")}
    try:
        with _database().cursor() as database:
            batch = {"sequence": pa.array(sequences, INTEGER), "text": pa.array(lines, pa.binary()).cast(TEXT)}
            database.register("batch", pa.table(batch))
            table = database.sql(
                f"SELECT {select} FROM (SELECT *, json_transform(text, '{json.dumps(shape)}') AS l FROM batch)"
            ).to_arrow_table()
    except (duckdb.InvalidInputException, duckdb.ConversionException, pa.ArrowInvalid) as error:
        raise _damaged(stream, lines, sequences, where, str(error)[:200]) from None
    if table["is_sound"].combine_chunks().true_count < len(table):
        raise _damaged(stream, lines, sequences, where, "a field is missing or unreadable")
    return table.select(schema.names).cast(schema)


@cache
def _database() -> Any:
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    database = duckdb.connect(":memory:", config=config)
    database.execute(MACROS)
    return database


def _shape(kind: Any) -> Any:
    """An Arrow type as DuckDB's `json_transform` wants it."""
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    if pa.types.is_map(kind):
        return f"MAP(VARCHAR, {_shape(kind.item_type)})"
    return [_shape(kind.value_type)] if pa.types.is_list(kind) else _SQL_TYPES[kind]


def _damaged(stream: str, lines: Sequence[bytes], sequences: Any, where: str, cause: str) -> SidecarError:
    """Go through the records one by one, to say what is wrong with the first that cannot be read."""
    for line, number in zip(lines, pa.array(sequences, INTEGER).to_pylist(), strict=True):
        record = f"{where}: record {number % TAIL_START + 1} of {stream}"
        try:
            head = msgspec.json.decode(line, type=LabelHead if stream == LABELS else Head)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return SidecarError(f"{record} is damaged: {error}")
        require_format(record, head.format, FORMAT)
    return SidecarError(f"{where} holds a damaged record in {stream}: {cause}")
