"""Connections that are idle, slow or many."""

import json
import socket
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from sidecar.errors import SidecarError
from sidecar.runtime.http.bodies import Rejected, is_longer
from sidecar.runtime.http.connections import _listen
from sidecar.runtime.http.routes import ControlRoute, Route
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar, call, decision
from tests.runtime.http.test_intake import ONE, PATHS, server
from tests.services import wait_for

PROBE = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
POST = b"POST /v1/records HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
WITH_256_FILES = (
    "import resource, runpy; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); "
    "runpy.run_module('sidecar', run_name='__main__')"
)


def connect(port):
    return socket.create_connection(("127.0.0.1", port), 20)


def is_open(connection):
    """At the server's end, which the client cannot tell while it has an answer left to read."""
    return any(c.raddr == connection.getsockname() for c in psutil.Process().net_connections())


@pytest.mark.server
def test_more_connections_than_files_stop_neither_senders_nor_probes_nor_the_ledger(tmp_path):
    sidecar = Sidecar(tmp_path, blocks("docs/how-to/embedded.md", "toml")[0], program=("-c", WITH_256_FILES))
    with sidecar, ExitStack() as stack:
        for n, start in enumerate([b"", b"GET /hea", PROBE, POST % 900]):
            for _ in range(220):
                stack.enter_context(connect(sidecar.port)).sendall(start)
            assert sidecar.post(decision(f"d{n}")).status == 200
            assert call(sidecar.port, "/readyz").status == 200
            assert psutil.Process(sidecar.pid).num_fds() < 100
        stack.close()
        assert sidecar.stop() == 0
    assert "Traceback" not in sidecar.log.read_text()


def test_the_connection_that_has_been_idle_longest_gives_way():
    with server(max_connections=8, timeout_s=300) as sink, ExitStack() as stack:
        connections = [stack.enter_context(connect(sink.port)) for _ in range(8)]
        for connection in [*connections, connections[0]]:
            connection.sendall(PROBE)
            assert connection.recv(1000).endswith(b"ok\n")
        assert call(sink.port, "/healthz").status == 200
        assert [n for n, connection in enumerate(connections) if not is_open(connection)] == [1]


@pytest.mark.slow
def test_requests_that_wait_for_the_sink_are_kept_and_leave_room_for_probes():
    with ThreadPoolExecutor(6) as pool, server(max_connections=8, timeout_s=1) as sink, ExitStack() as stack:
        sink.open = False
        waiting = [pool.submit(sink.post, ONE.encode()) for _ in range(6)]
        wait_for(lambda: len(sink.items) == 6, 30, "the requests")
        idle = [stack.enter_context(connect(sink.port)) for _ in range(8)]
        assert (sink.post(ONE.encode()).status, call(sink.port, "/healthz").status) == (429, 200)
        assert [connection.recv(1) for connection in idle] == [b""] * 8
        sink.open = True
        assert [answer.result().status for answer in waiting] == [200] * 6


@pytest.mark.parametrize("earlier", [b"", PROBE], ids=["first request", "later request"])
def test_headers_that_trickle_in_are_given_up_on(earlier):
    with server(timeout_s=1, idle_timeout_s=300) as sink, connect(sink.port) as connection:
        connection.sendall(earlier)
        assert not earlier or connection.recv(1000)
        with pytest.raises(ConnectionError):
            for byte in b"GET /" + b"x" * 200:
                connection.sendall(bytes([byte]))
                time.sleep(0.1)


@pytest.mark.slow
def test_a_silent_connection_is_closed_and_one_between_requests_is_kept_longer():
    with server(timeout_s=1, idle_timeout_s=8) as sink, connect(sink.port) as used:
        used.sendall(PROBE)
        assert used.recv(1000)
        with connect(sink.port) as silent:
            assert silent.recv(1) == b""
        used.sendall(PROBE)
        assert used.recv(1000).endswith(b"ok\n")
        assert used.recv(1) == b""


@pytest.mark.slow
def test_a_sender_that_never_reads_its_answers_is_dropped():
    body = json.dumps([{}] * 10_000).encode()
    with server(timeout_s=1, idle_timeout_s=300) as sink, socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", sink.port))
        with suppress(ConnectionError):
            connection.sendall((POST % len(body) + body) * 20)
        wait_for(lambda: sink.items and not is_open(connection), 30, "the server to close it")
        assert len(sink.items) < 200_000


@pytest.mark.parametrize(("kind", "element"), [(Route, b"0"), (ControlRoute, b'"AAAA"')])
def test_an_array_that_is_too_long_is_refused_before_it_is_built(kind, element):
    route = kind(parse_settings(PATHS), "/route")
    assert len(route.read(b"[%b]" % b",".join([element] * 10_000), [])) == 10_000
    is_longer(b"[%b]" % b",".join([element] * 10_001), 10_000)  # Its type is made once, which is not measured here.
    for count in (10_001, 1_000_000):
        body = b"[%b]" % b",".join([element] * count)
        tracemalloc.start()
        with pytest.raises(Rejected) as raised:
            route.read(body, [])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert raised.value.status == 413 and peak < 8 << 20


def test_a_port_in_use_is_one_clear_error():
    with server() as sink, pytest.raises(SidecarError, match="cannot listen on localhost"), ExitStack() as stack:
        _listen(parse_settings(f'[http]\nlisten = "localhost:{sink.port}"\n{PATHS}').http, stack)
