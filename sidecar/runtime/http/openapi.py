"""The OpenAPI description of the routes that a server has."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import msgspec

from sidecar.rules.records import TYPE_NAMES, ControlRecord
from sidecar.runtime.http import lookups
from sidecar.runtime.http.intake import RECORDS_ROUTE
from sidecar.runtime.http.lookups import Code, Finder
from sidecar.runtime.http.routes import CONTROL_ROUTE

OPENAPI_ROUTE = "/openapi.json"
Json = dict[str, Any]

_TEXT: Json = {"type": "string"}
_COUNT: Json = {"type": "integer", "minimum": 0}
_PROBES = {
    "/healthz": ("health", "Whether the process is well. If it is not, restart it."),
    "/readyz": ("readiness", "Whether the process is doing all of its work."),
    "/readyz/intake": ("intakeReadiness", "Whether the process can store posted records."),
}
_NOT_STORED = {
    400: "The body cannot be split into records.",
    401: "The token is missing or wrong.",
    403: "No token is set, and this request needs one.",
    408: "The body took too long to arrive.",
    413: "The body is too large, or has too many records.",
    415: "The Content-Encoding is not gzip.",
    429: "Too much is waiting to be stored. Send it again.",
    503: "Some of the records may not have been stored. Send them all again.",
}
_NOT_FOUND = {
    400: "The address or a parameter is malformed.",
    401: "The lookup token is missing or wrong.",
    403: "No lookup token is set, so lookups are off.",
    404: "The path is unknown, or nothing is open under this id. It may be forgotten, or not read yet.",
    410: "It was erased.",
    429: "Too many lookups are waiting. Try again.",
    500: "The lookup failed. The sidecar's log says where.",
    503: "The state cannot be read, or is not known to be up to date. Try again.",
}
_HEADERS = {401: ["WWW-Authenticate"], 429: ["Retry-After"], 503: ["Retry-After"]}


def describe(intake_routes: Iterable[str], finder: Finder | None) -> Json:
    paths = {route: {"post": _intake(route)} for route in intake_routes}
    schemas = _intake_schemas()
    if finder:
        (decision, case), found = msgspec.json.schema_components(
            (finder.decision_type, finder.case_type), ref_template="#/components/schemas/{name}"
        )
        # A docstring is written for those who change the code.
        schemas |= {name: {k: v for k, v in one.items() if k != "description"} for name, one in found.items()}
        schemas["LookupError"] = _object({"error": _TEXT, "code": {"type": "string", "enum": list(map(str, Code))}})
        paths[lookups.DECISIONS_ROUTE + "/{path}/{id}"] = {
            "get": _lookup("getDecision", "Explain an open decision.", decision)
        }
        paths[lookups.CASES_ROUTE + "/{path}/{id}"] = {
            "get": _lookup("getCase", "Explain the open decisions of a case, oldest first.", case, *_paging())
        }
    for route, (name, summary) in _PROBES.items():
        answers = {"200": _plain("It is."), "503": _plain("It is not, and the text says why.")}
        paths[route] = {"get": _open(name, summary, answers)}
    paths["/metrics"] = {"get": _open("metrics", "The metrics.", {"200": _plain("In Prometheus's text format.")})}
    itself = {"200": _answer("In OpenAPI 3.1.", {"type": "object"})}
    paths[OPENAPI_ROUTE] = {"get": _open("openapi", "This description.", itself)}
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "provenance-sidecar", "version": version("provenance-sidecar")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {
                f"NotStored{status}": _answer(meaning, _named("IntakeError"), *_HEADERS.get(status, ()))
                for status, meaning in _NOT_STORED.items()
            },
            "securitySchemes": {
                "sendingToken": bearer | {"description": "The setting http.token, if it is set."},
                "lookupToken": bearer | {"description": "The setting http.lookup_token."},
            },
        },
    }


def _intake(route: str) -> Json:
    anything: Json = {"*/*": {}}
    records = {"anyOf": [_named("Record"), {"type": "array", "items": _named("Record")}]}
    in_base64 = {"type": "array", "items": _TEXT | {"contentEncoding": "base64"}}
    name, summary, content = {
        RECORDS_ROUTE: (
            "sendRecords",
            "Store records: one JSON object, an array of them, or JSON Lines.",
            {"application/json": {"schema": records}, "application/x-ndjson": {}},
        ),
        CONTROL_ROUTE: (
            "sendControl",
            "Store the records of the operator's commands. Only an embedded sidecar has this route.",
            {"application/json": {"schema": in_base64}},
        ),
    }.get(route, (f"sendTo{route}", "Store one message of the inputs that name this route.", anything))
    return {
        "operationId": name,
        "summary": summary,
        "security": [{"sendingToken": []}, {}],
        "parameters": [_parameter("Content-Encoding", "header", "gzip, if the body is compressed.")],
        "requestBody": {"required": True, "content": content},
        "responses": {"200": _answer("Every record is stored, the quarantined ones too.", _named("Stored"))}
        | {str(status): {"$ref": f"#/components/responses/NotStored{status}"} for status in _NOT_STORED},
    }


def _intake_schemas() -> Json:
    types = [name for kind, name in TYPE_NAMES.items() if not issubclass(kind, ControlRecord)]
    status = {"type": "string", "enum": ["accepted", "quarantined"]}
    result = _object({"status": status}, optional={"reason": _TEXT, "detail": _TEXT})
    return {
        "Record": _object({"type": {"type": "string", "enum": types}})
        | {"description": "docs/reference/records.md lists the fields of each type.", "additionalProperties": True},
        "Stored": _object({"accepted": _COUNT, "quarantined": _COUNT, "results": {"type": "array", "items": result}}),
        "IntakeError": _object({"error": _TEXT}),
    }


def _lookup(name: str, summary: str, schema: Json, *parameters: Json) -> Json:
    errors = {
        str(status): _answer(meaning, _named("LookupError"), "Cache-Control", *_HEADERS.get(status, ()))
        for status, meaning in _NOT_FOUND.items()
    }
    return {
        "operationId": name,
        "summary": summary,
        "security": [{"lookupToken": []}],
        "parameters": [
            _parameter("path", "path", "The kind of decision, as the settings name it."),
            _parameter("id", "path", "The id as it was sent. A case can also be named by its pseudonym."),
            *parameters,
        ],
        "responses": {"200": _answer("What the state holds.", schema, "Cache-Control")} | errors,
    }


def _paging() -> list[Json]:
    limit = {"type": "integer", "minimum": 1, "maximum": lookups.LARGEST_PAGE, "default": lookups.DEFAULT_PAGE}
    return [
        _parameter("limit", "query", "The most decisions on a page. Only `next` says whether more follow.", limit),
        _parameter("after", "query", "The `next` of the page before."),
    ]


def _open(name: str, summary: str, responses: Json) -> Json:
    return {"operationId": name, "summary": summary, "security": [], "responses": responses}


def _parameter(name: str, place: str, meaning: str, schema: Json = _TEXT) -> Json:
    return {"name": name, "in": place, "required": place == "path", "description": meaning, "schema": schema}


def _answer(meaning: str, schema: Json, *headers: str) -> Json:
    described = {"headers": {name: {"required": True, "schema": _TEXT} for name in headers}} if headers else {}
    return {"description": meaning, **described, "content": {"application/json": {"schema": schema}}}


def _plain(meaning: str) -> Json:
    return {"description": meaning, "content": {"text/plain": {"schema": _TEXT}}}


def _object(required: Json, optional: Mapping[str, Json] | None = None) -> Json:
    return {"type": "object", "required": list(required), "properties": {**required, **(optional or {})}}


def _named(schema: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema}"}
