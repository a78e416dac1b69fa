"""A label as one row of the `cohort` table. Times are in UTC, and maps of users' own are JSON text."""

import json

_RECOMMENDATION = {
    "model": "VARCHAR",
    "model_version": "VARCHAR",
    "score": "DOUBLE",
    "scores": "MAP(VARCHAR, DOUBLE)",
    "recommended": "VARCHAR",
    "features": "JSON",
    "variant": "VARCHAR",
    "attributes": "JSON",
    "shadow": "BOOLEAN",
    "event_time": "TIMESTAMP",
    "recorded_time": "TIMESTAMP",
}
_AS_THEY_ARE = {
    "decision_id": "VARCHAR",
    "case_id": "VARCHAR",
    "revision": "BIGINT",
    "recorded_time": "TIMESTAMP",
    "observation_state": "VARCHAR",
    "source": "VARCHAR",
    "basis": "VARCHAR",
    "traceable": "BOOLEAN",
    "gaps": ["VARCHAR"],
    "eligible": "BOOLEAN",
    "ineligible": ["VARCHAR"],
    "decision_time": "TIMESTAMP",
    "window_end": "TIMESTAMP",
    "action": "VARCHAR",
    "overridden": "BOOLEAN",
    "disagrees": "BOOLEAN",
    "attributes": "MAP(VARCHAR, VARCHAR)",
    "other_recommendations": [_RECOMMENDATION],
    "actions": [
        {"action": "VARCHAR", "actor": "VARCHAR", "reason": "VARCHAR", "position": "BIGINT", "event_time": "TIMESTAMP"}
    ],
    "outcomes": [
        {
            "event_id": "VARCHAR",
            "decision_id": "VARCHAR",
            "case_id": "VARCHAR",
            "source": "VARCHAR",
            "value": "JSON",
            "corrects": "VARCHAR",
            "counted": "BOOLEAN",
            "event_time": "TIMESTAMP",
            "recorded_time": "TIMESTAMP",
        }
    ],
    "readings": [
        {
            "source": "VARCHAR",
            "kind": "VARCHAR",
            "value": "JSON",
            "basis": "VARCHAR",
            "saw_model_output": "BOOLEAN",
            "sample_probability": "DOUBLE",
            "model_derived": "BOOLEAN",
        }
    ],
    "rules": "VARCHAR",
}
_DECISION = {
    "selected": "VARCHAR",
    "position": "BIGINT",
    "threshold": "DOUBLE",
    "assignment": "VARCHAR",
    "propensity": "DOUBLE",
}
_POLICY = {"id": "VARCHAR", "version": "VARCHAR", "digest": "VARCHAR"}

SHAPE = json.dumps(
    _AS_THEY_ARE
    | {"value": "JSON", "recommendation": _RECOMMENDATION, "policy": _POLICY}
    | {"decision": _DECISION | {"candidates": ["VARCHAR"]}}
)
"""The shape with which DuckDB's `json_transform` parses a label into the struct `l`."""

MACROS = """
CREATE MACRO as_number(v) AS TRY_CAST(v::VARCHAR AS DOUBLE);
CREATE MACRO as_text(v) AS CASE WHEN starts_with(v::VARCHAR, '"') THEN v ->> '$' END;
"""
"""Macros that read a JSON value as a number or as text. The text "1" is never taken for a number."""


def _first_reading(*conditions: str) -> str:
    return "coalesce(" + ", ".join(f"[r FOR r IN l.readings IF {one}][1]" for one in conditions) + ")"


_ROUTINE = _first_reading(
    *(
        f"r.kind = '{kind}' AND r.basis = '{basis}' AND r.model_derived IS NOT TRUE"
        for kind in ("exposed", "proxy")
        for basis in ("observed", "silence")
    )
)
"""The routine reading: the one that would give the value if there were no independent or adjudicated one."""
_IS_INDEPENDENT = """(r.kind = 'independent'
    OR r.kind = 'adjudicated' AND r.sample_probability IS NOT NULL AND r.saw_model_output IS NOT TRUE)"""
_INDEPENDENT = _first_reading(
    *(f"{_IS_INDEPENDENT} AND {first}" for first in ("r.source = l.source", "r.basis = 'observed'", "true"))
)
"""The reading that is evidence from outside the loop. A ruling that was not drawn is none: an appeal chooses itself."""
_GIVER = _first_reading("r.source = l.source")
"""The reading that gives the label its value."""
_VALUE = f"if({_GIVER}.model_derived IS TRUE, NULL, l.value)"
"""What a model said of a case is not an observation of it."""

COLUMNS = ", ".join(
    [
        "line",
        *(f'l."{name}"' for name in _AS_THEY_ARE),
        "l.observation_state <> 'immature' AS mature",
        f"as_number({_VALUE}) AS value",
        f"as_text({_VALUE}) AS value_text",
        f"coalesce({_VALUE}::VARCHAR <> 'null', false) AS has_value",
        f"1 / coalesce({_GIVER}.sample_probability, 1) AS weight",
        *(
            f"l.recommendation.{name}"
            for name in ("model", "model_version", "score", "scores", "recommended", "features", "variant")
        ),
        "l.recommendation.event_time AS recommendation_time",
        "l.recommendation.recorded_time AS recommendation_recorded_time",
        *(f'l.decision."{name}"' for name in _DECISION),
        *(f"l.policy.{name} AS policy_{name}" for name in _POLICY),
        f"{_ROUTINE} AS routine",
        f"{_INDEPENDENT} AS independent",
        f"CASE WHEN {_INDEPENDENT} IS NOT NULL THEN 1 / coalesce({_INDEPENDENT}.sample_probability, 1) END"
        " AS independent_weight",
        "coalesce([a FOR a IN l.actions IF a.event_time <= l.window_end][-1], l.actions[1]) AS last_action",
    ]
)

_STEPS = """list_prepend(l.decision.selected, [a.action FOR a IN l.actions
    IF a.event_time <= greatest(l.window_end, l.actions[1].event_time)])"""
_REVEALS = "coalesce(getvariable('revealed_by'), l.decision.candidates, [])"
# As in `rules.view`, the last step that either hides or reveals the outcome decides.
BLOCKED = f"""coalesce(list_contains(getvariable('censored_by'), [s FOR s IN {_STEPS}
    IF list_contains(getvariable('censored_by'), s) OR list_contains({_REVEALS}, s)][-1]),
    getvariable('revealed_by') IS NOT NULL)"""
"""Whether the actions hid the outcome, even if a review then gave the label a value."""
_UNDRAWN = "[r.kind FOR r IN l.readings IF r.sample_probability IS NULL AND r.model_derived IS NOT TRUE]"
BY_DRAW = f"""CASE WHEN {_GIVER}.sample_probability IS NULL THEN false
    WHEN list_has_any({_UNDRAWN}, ['adjudicated', 'independent']) THEN false
    ELSE len({_UNDRAWN}) = 0 OR {BLOCKED} END"""
"""Whether a label has a value only because it was drawn. It needs the target's two lists of actions as variables.

Only such a label stands for others in a figure of all labels. One that had a routine value anyway stands for itself,
because those like it that were not drawn are in the figure too.
"""
