"""A label as one row of the `cohort` table. Times are in UTC, and maps of users' own are JSON text."""

import json

_RECOMMENDATION = {
    "model": "VARCHAR",
    "model_version": "VARCHAR",
    "score": "DOUBLE",
    "recommended": "VARCHAR",
    "features": "JSON",
    "variant": "VARCHAR",
    "attributes": "JSON",
    "shadow": "BOOLEAN",
    "event_time": "TIMESTAMP",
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
    _AS_THEY_ARE | {"value": "JSON", "recommendation": _RECOMMENDATION, "decision": _DECISION, "policy": _POLICY}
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
    ),
    "r.kind = 'proxy' AND r.basis = 'observed'",
    "r.kind = 'proxy'",
)
"""The routine reading: the one that would give the value if there were no independent or adjudicated one."""
_INDEPENDENT = _first_reading(
    "r.kind = 'independent' AND r.basis = 'observed'",
    "r.kind = 'independent'",
    "r.kind = 'adjudicated' AND r.saw_model_output IS NOT TRUE",
)

COLUMNS = ", ".join(
    [
        "line",
        *(f'l."{name}"' for name in _AS_THEY_ARE),
        "l.observation_state <> 'immature' AS mature",
        "as_number(l.value) AS value",
        "as_text(l.value) AS value_text",
        "coalesce(l.value::VARCHAR <> 'null', false) AS has_value",
        *(
            f"l.recommendation.{name}"
            for name in ("model", "model_version", "score", "recommended", "features", "variant")
        ),
        *(f'l.decision."{name}"' for name in _DECISION),
        *(f"l.policy.{name} AS policy_{name}" for name in _POLICY),
        f"{_ROUTINE} AS routine",
        f"{_INDEPENDENT} AS independent",
        "coalesce([a FOR a IN l.actions IF a.event_time <= l.window_end][-1], l.actions[1]) AS last_action",
    ]
)
