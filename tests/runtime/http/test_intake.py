"""The HTTP intake over a real socket, in front of a sink that the test can hold up."""

import asyncio
import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from prometheus_client import CollectorRegistry

from sidecar.errors import SidecarError
from sidecar.rules.messages import Arrival, Refusal
from sidecar.runtime.http import bodies
from sidecar.runtime.http.intake import Intake
from sidecar.runtime.http.server import serving
from sidecar.runtime.http.sink import NotStored
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.http.sidecars import call, decision
from tests.services import free_port, wait_for

PATHS = blocks("docs/reference/client.md", "toml")[0]
ONE, TWO = json.dumps(decision("d1")), json.dumps(decision("d2"))


class Sink:
    takes_control = False

    def __init__(self):
        self.items, self.open, self.broken = [], True, False

    async def store(self, items):
        if self.broken:
            raise NotStored("it is down")
        self.items += items
        while not self.open:
            await asyncio.sleep(0.01)


@contextmanager
def server(text=PATHS, sink=None, **http):
    sink, port, started, stop = sink or Sink(), free_port(), threading.Event(), threading.Event()
    environment = {f"SIDECAR_HTTP__{key}": str(value) for key, value in http.items()}
    settings = parse_settings(text, environment | {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{port}"})

    async def serve():
        async with serving(settings, CollectorRegistry(), lambda: None, lambda: None, sink):
            started.set()
            await asyncio.to_thread(stop.wait)

    sink.port, sink.post = port, lambda body, headers=None: call(port, "/v1/records", body, headers)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(asyncio.run, serve())
        try:
            assert started.wait(30), running.result(0)
            yield sink
        finally:
            sink.open = True
            stop.set()


@pytest.mark.parametrize(
    "text",
    [
        f"[{ONE},{TWO}]",
        f"{ONE}\n{TWO}",
        f"\ufeff\r\n{ONE}\r\n\r\n  {TWO}\r\n",
        json.dumps([json.loads(ONE), json.loads(TWO)], indent=2),
    ],
    ids=["array", "lines", "as Windows saves lines", "indented"],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_every_shape_of_body_gives_the_same_records(text, zipped):
    with server() as sink:
        body = gzip.compress(text.encode()) if zipped else text.encode()
        answer = sink.post(body, {"Content-Encoding": "GZIP"} if zipped else {})
    assert answer.body == {"accepted": 2, "quarantined": 0, "results": [{"status": "accepted"}] * 2}
    assert [json.loads(item.raw) for item in sink.items] == [json.loads(ONE), json.loads(TWO)]


def test_an_indented_object_is_one_record_and_an_empty_array_is_none():
    with server() as sink:
        assert sink.post(json.dumps(decision("d1", attributes={"a": {}}), indent=2).encode()).body["accepted"] == 1
        assert sink.post([]).body == {"accepted": 0, "quarantined": 0, "results": []}
    assert len(sink.items) == 1


def test_bad_records_are_reported_in_order_and_stored_with_the_good():
    lines = [
        b"{broken",
        ONE.encode(),
        b"\xff\xfe",
        json.dumps(decision("")).encode(),
        json.dumps(decision("d3", path="other")).encode(),
        b'{"a":' * 5000 + b"1" + b"}" * 5000,
        json.dumps(decision("d4", candidates=["x" * (1 << 20)])).encode(),
    ]
    with server() as sink:
        answer = sink.post(b"\n".join(lines))
    reasons = [result.get("reason") for result in answer.body["results"]]
    assert reasons == ["undecodable", None, "undecodable", "invalid", "unknown_path", "too_large", "too_large"]
    assert (answer.status, answer.body["accepted"], answer.body["quarantined"]) == (200, 1, 6)
    assert [item.raw[:100] for item in sink.items] == [line[:100] for line in lines]


def test_a_producer_cannot_erase_even_by_way_of_a_redrive():
    with server() as sink:
        answer = sink.post({"type": "erasure", "path": "support", "decision_id": "d1", "event_time": 1772323200})
        assert call(sink.port, "/v1/control", []).status == 404
    assert answer.body["results"][0]["reason"] == "invalid"
    [item] = sink.items
    assert isinstance(item, Refusal) and (item.raw, item.decision_id) == (b"", "d1")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b" \n", {}, 400, "empty"),
        (ONE.encode(), {"Content-Encoding": "gzip"}, 400, "not gzip"),
        (gzip.compress(ONE.encode())[:-9], {"Content-Encoding": "gzip"}, 400, "cut short"),
        (gzip.compress(ONE.encode()), {}, 400, "Content-Encoding: gzip"),
        (ONE.encode(), {"Content-Encoding": "br"}, 415, "gzip"),
        (ONE.encode() + b" " * (1 << 20) + b",", {}, 400, "neither JSON"),
        (f'[\n{ONE},\n{{"score": nope}}\n]'.encode(), {}, 400, "array is not valid"),
        (b" " * (3 << 20), {}, 413, "max_body_bytes"),
        (iter([b" " * (1 << 20)] * 3), {}, 413, "max_body_bytes"),
        (gzip.compress(b" " * (20 << 20), 1), {"Content-Encoding": "gzip"}, 413, "max_body_bytes"),
        (b"{}\n" * 4, {}, 413, "max_records"),
        (b"[{},{},{},{}]", {}, 413, "max_records"),
        (ONE.encode(), {"Origin": "https://example.com"}, 403, "web page"),
    ],
    ids=lambda value: value if isinstance(value, (str, int)) else "",
)
def test_a_request_that_is_turned_away_stores_nothing(body, headers, status, cause):
    with server(max_body_bytes=2 << 20, max_records=3) as sink:
        answer = sink.post(body, headers)
        assert (answer.status, sink.items) == (status, [])
        assert cause in answer.body["error"]
        assert f'provenance_http_requests_total{{code="{status}"}} 1.0' in call(sink.port, "/metrics").body


def test_a_body_that_never_ends_is_given_up_on():
    with server(timeout_s=1) as sink, socket.create_connection(("127.0.0.1", sink.port), 30) as connection:
        connection.sendall(b"POST /v1/records HTTP/1.1\r\nHost: x\r\nContent-Length: 900\r\n\r\n" + ONE.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
    assert sink.items == []


def test_the_answer_waits_for_the_sink_and_others_are_pushed_back_meanwhile():
    with ThreadPoolExecutor(1) as pool, server(max_pending_bytes=20_000) as sink:
        sink.open = False
        first = pool.submit(sink.post, ONE.encode())
        wait_for(lambda: sink.items, 30, "the first request")
        second = sink.post(TWO.encode())
        assert (second.status, second.headers["Retry-After"], first.done()) == (429, "1", False)
        sink.open = True
        assert (first.result().status, sink.post(TWO.encode()).status) == (200, 200)
        sink.broken = True
        assert sink.post(TWO.encode())[:2] == (503, {"error": "it is down"})
    assert [item.decision_id for item in sink.items if isinstance(item, Arrival)] == ["d1", "d2"]


def test_records_need_the_token_and_probes_do_not():
    with server(token="s3cret") as sink:
        for wrong in ({}, *({"Authorization": a} for a in ("Bearer s3cre", "Basic s3cret", "Bearer", "Bearer é"))):
            assert sink.post(ONE.encode(), wrong).status == 401
        assert sink.items == []
        assert sink.post(ONE.encode(), {"Authorization": "bearer s3cret"}).status == 200
        assert [call(sink.port, route).status for route in ("/metrics", "/healthz", "/readyz")] == [200] * 3


def test_off_loopback_a_token_is_required_unless_switched_off_by_name(tmp_path):
    def intake(line):  # It is built, and never listens.
        return Intake(parse_settings(f'[http]\nlisten = "0.0.0.0:9464"\n{line}\n{PATHS}'), Sink())

    with pytest.raises(SidecarError, match="allow_anonymous"):
        intake("")
    (tmp_path / "empty").write_text("\n")
    with pytest.raises(SidecarError, match="not empty"):
        intake(f'token_file = "{tmp_path / "empty"}"')
    assert intake('token = "s3cret"').routes() and intake("allow_anonymous = true").routes()


def test_a_bare_nan_in_one_record_does_not_refuse_its_array():
    records = [b'{"features": {"age": NaN}}', b'{"name": "NaN"}']
    assert bodies.split(b"[%b]" % b", ".join(records), 10) == records
