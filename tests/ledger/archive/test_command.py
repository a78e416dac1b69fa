import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.errors import SidecarError
from tests.evidence.desk import day
from tests.ledger.archive.archives import KEPT, archive, set_archive
from tests.ledger.published import Published


@pytest.fixture
def gateway():
    """Its address, and what has been posted to it."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            lines = self.rfile.read(int(self.headers["Content-Length"])).decode().splitlines()
            posts.append({name: float(value) for name, value in (one.split() for one in lines if one[0] != "#")})
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()


def test_it_needs_a_location_unless_told_that_there_may_be_none(desk):
    with pytest.raises(SidecarError, match=r"set archive\.location"):
        archive(desk)
    result = CliRunner().invoke(cli, ["archive", "--config", str(desk.config), "--if-configured"])
    assert result.exit_code == 0 and "Nothing was archived" in result.output


def test_a_failed_run_is_pushed_and_leaves_the_last_clock(desk, kafka, prefix, gateway):
    url, posts = gateway
    Published(desk, kafka, prefix, KEPT).advance(3)
    archive(desk, "--push", url)
    set_archive(desk, '[archive]\nlocation = "a%20b"')
    with pytest.raises(SidecarError, match="no % or backslash"):
        archive(desk, "--push", url)
    assert posts == [
        {"provenance_archive_failed": 0, "provenance_archive_clock_timestamp_seconds": day(3).timestamp()},
        {"provenance_archive_failed": 1},
    ]
