"""The OpenAPI description is valid, has every route of the server, and has the statuses that the server gives."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from openapi_core.validation.response.exceptions import InvalidData
from openapi_spec_validator import validate

from sidecar.runtime.http.lookups import STATUS_OF
from tests.runtime.http.described import PUBLISHED, checked
from tests.runtime.http.sidecars import decision
from tests.runtime.http.test_intake import PATHS, Sink
from tests.runtime.http.test_lookups import CASE, DECISION, SENDER
from tests.services import wait_for

pytestmark = pytest.mark.slow

MAPPED = """
[inputs.tickets]
route = "/hooks/tickets"
[[inputs.tickets.records]]
type = "decision"
path = "support"
decision_id = { body = "id" }
selected = "specialist"
event_time = { body = "time" }
"""
POSTS = ("/v1/records", "/v1/control", "/hooks/tickets")


class EmbeddedSink(Sink):
    takes_control = True


def test_the_published_copy_is_what_an_embedded_sidecar_serves():
    with checked(PATHS, EmbeddedSink()) as server:
        assert server.description == json.loads(PUBLISHED.read_text()), "run python -m tests.runtime.http.described"


def test_it_is_valid_and_has_every_route_and_no_other(monkeypatch):
    applications, runner = [], web.AppRunner
    monkeypatch.setattr(web, "AppRunner", lambda app, **options: applications.append(app) or runner(app, **options))
    with checked(PATHS + MAPPED, EmbeddedSink()) as server:
        validate(server.description)
    routes = [route for route in applications[0].router.routes() if route.method != "HEAD"]
    served = {(route.resource.canonical.replace("{names}", "{path}/{id}"), route.method.lower()) for route in routes}
    assert served == {(route, method) for route, item in server.description["paths"].items() for method in item}
    for route in (DECISION, CASE):  # test_lookups.py brings each of them about.
        assert set(map(int, server.description["paths"][route]["get"]["responses"])) == {200, *STATUS_OF.values()}


def test_every_other_described_status_is_given_and_conforms():
    sink, troubles = EmbeddedSink(), [None]
    limits = {"max_body_bytes": 2000, "max_pending_bytes": 60_000, "timeout_s": 1}
    with checked(PATHS + MAPPED, sink, probe=lambda: troubles[0], token="sender", **limits) as server:
        bodies = dict(zip(POSTS, ([decision("d1"), {}], ["e30="], {"id": "d1", "time": 1.7e9}), strict=True))
        with ThreadPoolExecutor(3) as pool:
            cut_short = SENDER | {"Content-Length": "9"}
            list(pool.map(lambda route: server.ask(route, None, b"[", cut_short), POSTS))
        for route, body in bodies.items():
            server.ask(route, None, body, SENDER)
            server.ask(route, None, body)
            server.ask(route, None, body, SENDER | {"Content-Encoding": "br"})
            server.ask(route, None, body, SENDER | {"Content-Encoding": "gzip"})
            server.ask(route, None, b"[", SENDER | {"Content-Length": str(1 << 30)})
            sink.broken = True
            server.ask(route, None, body, SENDER)
            sink.broken = False
        with ThreadPoolExecutor(3) as pool:
            sink.items, sink.open = [], False
            try:
                for _ in range(3):
                    pool.submit(server.ask, POSTS[0], None, decision("d1"), SENDER)
                wait_for(lambda: len(sink.items) == 3, 30, "three requests to wait")
                for route, body in bodies.items():
                    server.ask(route, None, body, SENDER)
            finally:
                sink.open = True
        for troubles[0] in (None, "it is down"):
            for route in ("/healthz", "/readyz", "/readyz/intake", "/metrics", "/openapi.json"):
                server.ask(route)
    with checked(PATHS + MAPPED, sink) as without_token:
        for route, body in bodies.items():
            without_token.ask(route, None, body, {"Origin": "http://localhost"})
    paths = {route: item for route, item in server.description["paths"].items() if route not in (DECISION, CASE)}
    described = {
        (route, int(status)) for route in paths for one in paths[route].values() for status in one["responses"]
    }
    assert server.seen | without_token.seen == described


def test_the_check_notices_a_key_that_is_not_described():
    with checked(PATHS, Sink()) as server:
        del server.description["components"]["schemas"]["Stored"]["properties"]["accepted"]
        with pytest.raises(InvalidData):
            server.ask("/v1/records", None, decision("d1"))
