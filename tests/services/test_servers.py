"""The fault tests rely on these promises of the test servers."""

import pytest
import redis

from tests.services import Redis


@pytest.mark.server
def test_redis_keeps_its_data_when_stopped_and_loses_it_when_killed(tmp_path):
    with Redis(tmp_path) as server:
        redis.from_url(server.url).set("saved", 1)
        server.stop()
        server.start()
        redis.from_url(server.url).set("unsaved", 1)
        server.kill()
        server.start()
        assert redis.from_url(server.url).keys() == [b"saved"]


@pytest.mark.server
def test_a_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(RuntimeError, match="exited while starting") as raised:
        Redis(tmp_path, ["--no-such-option", "1"]).start()
    assert "no-such-option" in raised.value.__notes__[0]
