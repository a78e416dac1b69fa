"""What a Redis must offer, and what it may lack."""

import pytest
import redis

from sidecar.errors import SidecarError
from sidecar.join.store import Changes
from sidecar.join.stores.redis import Position, RedisStore, connect, usage
from sidecar.settings.redis import RedisSettings
from tests.manual import blocks
from tests.services import Redis, free_port
from tests.services.redis import Sentinel, Valkey

pytestmark = pytest.mark.server

ANYTHING = ["--user", "default", "on", "nopass", "~*", "+@all"]


@pytest.fixture(params=[Redis, Valkey])
def server(request, tmp_path):
    return lambda *args: request.param(tmp_path, args)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--maxmemory-policy", "allkeys-lru"], "allkeys-lru.*noeviction"),
        (["--replicaof", "127.0.0.1", str(free_port())], "read-only replica"),
        ([*ANYTHING, "-info", "--replicaof", "127.0.0.1", str(free_port())], "read-only replica"),
        ([*ANYTHING, "-@scripting"], "Lua scripts"),
        ([*ANYTHING, "-hdel"], "refuses a command"),
        ([*ANYTHING, "resetkeys", "~other:*"], r"keys mine:\*"),
        (["--requirepass", "hunter2"], "cannot reach"),
    ],
    ids=["evicts", "replica", "replica without INFO", "no scripts", "no HDEL", "other keys", "password"],
)
def test_what_a_server_lacks_is_named(server, args, cause):
    with server(*args) as running, pytest.raises(SidecarError, match=cause):
        connect(RedisSettings(url=running.url), "mine")


@pytest.mark.parametrize(
    "args", [["--maxmemory-policy", "volatile-lru"], ["--maxmemory", "1"]], ids=["volatile", "full"]
)
def test_volatile_eviction_and_a_full_server_are_accepted_and_no_key_is_left(server, args):
    with server(*args) as running:
        client = connect(RedisSettings(url=running.url), "mine")
        assert client.dbsize() == 0 and usage(client).memory.used_bytes > 0


def test_the_manuals_acl_is_enough(server):
    with server() as running:
        redis.Redis.from_url(running.url).execute_command(*blocks("docs/how-to/redis.md", "text")[0].split())
        url = running.url.replace("//", "//sidecar:PASSWORD@")
        assert usage(connect(RedisSettings(url=url), "provenance")).memory


def test_memory_is_unknown_where_info_is_forbidden_or_leaves_it_out(server):
    with server("--rename-command", "INFO", "") as running:
        assert usage(connect(RedisSettings(url=running.url), "mine")) == (None, None)
    with server() as running:
        client = connect(RedisSettings(url=running.url))
        client.set_response_callback("INFO", lambda *_, **__: {"maxmemory": 0})  # No build at hand leaves it out.
        assert usage(client) == (None, None)


def test_an_error_does_not_quote_the_keys(server):
    with server("--rename-command", "HMGET", "") as running, pytest.raises(redis.ResponseError) as raised:
        RedisStore(redis.Redis.from_url(running.url), "p", "l", 0).get([b"alice"])
    assert "HMGET" in str(raised.value) and "alice" not in str(raised.value)
    with server("--maxmemory", "1") as running, pytest.raises(redis.ResponseError) as raised:
        RedisStore(redis.Redis.from_url(running.url), "p", "l", 0).save(Changes({b"alice": b"1"}))
    assert "maxmemory" in str(raised.value) and "EVAL" not in str(raised.value)


def test_sentinel_gives_the_user_and_database_of_the_url_and_its_faults_are_named(tmp_path):
    user = ["--user", "me", "on", ">p@ss", "~*", "+@all"]
    with (
        Redis(tmp_path / "redis", user) as primary,
        Sentinel(
            tmp_path / "s", f"sentinel monitor Main 127.0.0.1 {primary.port} 1\nrequirepass hunter2\n"
        ) as sentinel,
    ):

        def through(path, password="hunter2"):
            url = f"redis+sentinel://me:p%40ss@127.0.0.1:{sentinel.port}{path}"
            return connect(RedisSettings(url=url, sentinel_password=password), "mine")

        client = through("/Main/3")
        RedisStore(client, "mine", "ledger", 0).save(Changes(), Position(1, 0))
        assert (client.acl_whoami(), list(client.info("keyspace"))) == ("me", ["db3"])
        for path, password, cause in [
            ("/main", "hunter2", "not monitored"),
            ("/Main", "hunter3", "invalid username-password"),
            ("", "hunter2", "MASTER_NAME"),
        ]:
            with pytest.raises(SidecarError, match=cause) as raised:
                through(path, password)
            assert "hunter" not in str(raised.value) and "p%40ss" not in str(raised.value)
