"""`make test-fast` leaves out the tests that need a server, and fails one that does not say so."""

import pytest

from tests.services import Server


def test_a_test_without_the_marker_cannot_start_a_server(tmp_path):
    server = Server(tmp_path, ["sleep", "1"], lambda: True)
    with pytest.raises(pytest.fail.Exception, match=r"starts a Server, so it needs @pytest\.mark\.server"):
        server.start()
    assert not server.running


def test_a_shared_server_brings_the_marker(redis_server, request):
    assert redis_server.running and request.node.get_closest_marker("server")
