"""The lookup routes over a real socket. Every answer is also checked against the OpenAPI description."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import quote

import pytest

from sidecar.errors import SidecarError
from sidecar.operate.lookup.finder import StateFinder
from tests.operate.lookup.test_finder import SETTINGS
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.http.described import checked
from tests.runtime.http.sidecars import Sidecar, call, decision, outcome

DECISION, CASE = "/v1/decisions/{path}/{id}", "/v1/cases/{path}/{id}"
READER, SENDER = {"Authorization": "Bearer reader"}, {"Authorization": "Bearer sender"}
TOKENS = {"token": "sender", "lookup_token": "reader"}
ODD_IDS = ["a/b", "/a//b/", ".", "..", "a.json", "50%", "%2F", "a b+c", "a?b#c", "{x}", "a\nb", "é", "😀" * 1024]


class Stuck(StateFinder):
    """It waits to be let go, and then fails with an error that quotes the id."""

    def __init__(self):
        self.entered, self.let_go = threading.Event(), threading.Event()

    def decision(self, path, name, *_):
        self.entered.set()
        assert self.let_go.wait(60)
        raise KeyError(name)

    case = decision


def look_up(server, route, name, query="", headers=READER):
    return server.ask(route, route.format(path="support", id=quote(name, safe="")) + query, None, headers)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("lookups")
    with Desk(home, SETTINGS) as desk:
        desk.send(*(decision(name, case_id=name) for name in ODD_IDS))
        desk.send(
            decision("d1", type="recommendation", model="m", model_version="1", score=0.2, features={"age": 3}),
            decision("d1", case_id="c", policy_id="p", policy_version="1"),
            decision("d1", type="action", action="call"),
            decision("d2", case_id="c"),
            outcome(case_id="c"),
            outcome("NA", decision_id="d2"),
            {"type": "hold", "path": "support", "target": "specialist_needed", "by": "operator", "reason": "why"},
            *({"type": "erasure", "path": "support", name: "gone"} for name in ("decision_id", "case_id")),
        )
        desk.send(outcome(case_id="c"), at=START - timedelta(days=1))
        desk.wait(days=2)
    with checked(SETTINGS, file=home / "sidecar.toml", **TOKENS) as server:
        yield server


def test_a_decision_and_the_pages_of_its_case(server):
    found, first = look_up(server, DECISION, "d1"), look_up(server, CASE, "c", "?limit=1").body
    assert (found.body["labels"][0]["label"]["value"], found.headers["Cache-Control"]) == (1, "no-store")
    second = look_up(server, CASE, "c", f"?after={first['next']}").body
    assert first["decisions"] == [found.body] and second["next"] is None
    assert [one["labels"][0]["label"]["gaps"] for one in second["decisions"]] == [["unusable_record"]]


@pytest.mark.parametrize("name", ODD_IDS, ids=lambda name: repr(name[:8]))
def test_any_id_can_be_asked_for(server, name):
    assert look_up(server, DECISION, name).body["decision_id"] == name
    assert look_up(server, CASE, name).body["case_id"] == name


def test_a_slash_that_a_proxy_has_decoded_is_still_part_of_the_id(server):
    assert server.ask(DECISION, "/v1/decisions/support/a/b", None, READER).body["decision_id"] == "a/b"


@pytest.mark.parametrize("route", [DECISION, CASE])
@pytest.mark.parametrize(
    ("rest", "status", "code"),
    [
        ("support/nobody", 404, "not_open"),
        ("suport/nobody", 404, "unknown_path"),
        ("support/gone", 410, "erased"),
        *((rest, 400, "bad_request") for rest in ("support", "support/", "support/%FF", "support/c?as_of=2026-01-01")),
        *((f"support/c?limit={limit}", 400, "bad_request") for limit in (0, 101, "x")),
    ],
)
def test_what_has_no_answer(server, route, rest, status, code):
    answer = server.ask(route, route.replace("{path}/{id}", rest), None, READER)
    assert (answer.status, answer.body["code"]) == (status, code)
    assert "nobody" not in answer.body["error"] + call(server.port, "/metrics").body


@pytest.mark.parametrize("route", [DECISION, CASE])
def test_only_the_lookup_token_opens_it(server, route):
    for headers in ({}, SENDER, {"Authorization": "Basic reader"}, {"Authorization": "Bearer readeré"}):
        assert [look_up(server, route, name, "", headers).status for name in ("a/b", "nobody")] == [401, 401]
    for settings in ({}, {"token": "sender"}, {"allow_anonymous": True}):
        with checked(SETTINGS, **settings) as off:
            assert [look_up(off, route, "d1", "", headers).status for headers in ({}, SENDER)] == [403, 403]


@pytest.mark.parametrize(("token", "says"), [("sender", "the same as http.token"), ("", "not empty")])
def test_a_token_that_is_the_senders_or_empty_is_refused_at_the_start(tmp_path, token, says):
    (file := tmp_path / "token").write_text(token + "\n")
    with pytest.raises(SidecarError, match=says), checked(SETTINGS, token="sender", lookup_token_file=file):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("route", [DECISION, CASE])
def test_a_stuck_lookup_holds_up_no_probe_and_a_failed_one_logs_no_id(route, caplog):
    stuck = Stuck()
    with checked(SETTINGS, finder=stuck, max_connections=8, timeout_s=1, **TOKENS) as server:
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(look_up, server, route, "first")
            assert stuck.entered.wait(30)
            assert [call(server.port, probe).status for probe in ("/healthz", "/metrics")] == [200, 200]
            assert waiting.result().status == 503
        assert look_up(server, route, "second").status == 429
        stuck.let_go.set()
        name = "personal"
        while (status := look_up(server, route, name).status) == 429:
            pass
    assert status == 500 and "KeyError" in caplog.text and name not in caplog.text


@pytest.mark.server
def test_an_embedded_sidecar_answers_as_soon_as_it_has_stored_a_record(tmp_path):
    with Sidecar(tmp_path, SETTINGS, SIDECAR_HTTP__TOKEN="sender", SIDECAR_HTTP__LOOKUP_TOKEN="reader") as sidecar:
        assert sidecar.post(decision("d1", case_id="c"), **READER).status == 401
        assert sidecar.post(decision("d1", case_id="c"), **SENDER).status == 200
        (found,) = call(sidecar.port, "/v1/cases/support/c", None, READER).body["decisions"]
        assert found["labels"][0]["label"] == sidecar.labels()["d1"]
        assert 'provenance_http_lookups_total{code="200"} 1.0' in call(sidecar.port, "/metrics").body
