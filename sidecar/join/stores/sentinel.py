"""Finds the primary through Redis Sentinel, from a URL such as `redis+sentinel://one:26379,two:26379/mymaster/0`."""

from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import redis
from redis.connection import parse_url
from redis.sentinel import MasterNotFoundError, Sentinel

from sidecar.errors import SidecarError
from sidecar.settings.redis import RedisSettings

_TIMEOUT_S = 2


class _Sentinels(Sentinel):
    def discover_master(self, service_name: str) -> tuple[str, int]:
        """Like the library's method, but thread-safe. That one reorders its list in place, and can lose a Sentinel."""
        causes = []
        sentinels: list[Any] = self.sentinels
        for sentinel in sentinels:
            try:
                state = sentinel.sentinel_masters().get(service_name)
            except redis.RedisError as error:
                causes.append(str(error))
                continue
            if state and self.check_master_state(state, service_name):  # type: ignore[no-untyped-call]
                self.sentinels = [sentinel, *(other for other in sentinels if other is not sentinel)]
                return state["ip"], state["port"]
            causes.append("it is down" if state else "that name is not monitored")
        raise MasterNotFoundError(f"no Sentinel gives a primary for {service_name}: {'; '.join(dict.fromkeys(causes))}")


def addresses(url: SplitResult) -> list[tuple[str, int]]:
    hosts = [urlsplit(f"//{host.strip()}") for host in url.netloc.rpartition("@")[2].split(",")]
    return [(host.hostname, host.port or 26379) for host in hosts if host.hostname]


def primary(settings: RedisSettings, options: dict[str, Any]) -> redis.Redis:
    """Each new connection of this client asks where the primary is. The URL's user and password are the primary's."""
    url = urlsplit(settings.url.get_secret_value() if settings.url else "")
    name, _, database = url.path.strip("/").partition("/")
    if not name or not addresses(url) or not (database or "0").isdecimal():
        raise SidecarError("redis.url: write it as redis+sentinel://HOST:PORT,HOST:PORT/MASTER_NAME, then /DB if not 0")
    login = url.netloc.rpartition("@")[0]
    given = parse_url(f"redis://{login}@primary/{database}?{url.query}")  # type: ignore[no-untyped-call]
    del given["host"]
    options = options | given | ({"ssl": True} if url.scheme.startswith("rediss") else {})
    for_sentinels = {key: value for key, value in options.items() if key.startswith(("ssl", "retry"))} | {
        "username": settings.sentinel_username,
        "password": settings.read_sentinel_password(),
        "socket_timeout": _TIMEOUT_S,
        "socket_connect_timeout": _TIMEOUT_S,
    }
    sentinels = _Sentinels(addresses(url), sentinel_kwargs=for_sentinels)
    client: redis.Redis = sentinels.master_for(unquote(name), **options)
    return client
