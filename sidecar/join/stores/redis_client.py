"""A client for whatever `redis.url` names: a server, a cluster, or the primary that Sentinel points to."""

import ssl
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, ResponseError
from redis.retry import Retry

from sidecar.errors import SidecarError
from sidecar.join.stores import sentinel
from sidecar.settings.redis import RedisSettings

Client = redis.Redis | redis.RedisCluster
ERRORS = (redis.RedisError, RedisClusterException)


def reach(settings: RedisSettings) -> Client:
    """Return a client once the server has answered, or say in one line why it has not."""
    if settings.url is None:
        raise SidecarError("no Redis is configured: set redis.url, or SIDECAR_REDIS__URL")
    url = settings.url.get_secret_value()
    tls = {"ssl_ca_certs": str(settings.ca_file)} if settings.ca_file and url.startswith("rediss") else {}
    options: dict[str, Any] = {"socket_timeout": 20, "socket_connect_timeout": 5, "password": settings.read_password()}
    # `sidecar.settings.tls` explains why certificates are not checked with this flag.
    options |= {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT]} if url.startswith("rediss") else {}
    options |= tls | {"retry": Retry(NoBackoff(), 0)}
    try:
        address(settings)
        client = sentinel.primary(settings, options) if settings.uses_sentinel else redis.Redis.from_url(url, **options)
    except ValueError:
        raise SidecarError("redis.url is not a valid URL: percent-encode a password, or use redis.password") from None
    try:
        if not _is_cluster(client):
            return client
        client.close()
        # The URL's host stays among the nodes to ask, since every node that is known now may be replaced.
        options |= {"retry": Retry(NoBackoff(), 1), "dynamic_startup_nodes": False}
        cluster: Client = redis.RedisCluster.from_url(url, **options)
        return cluster
    except (*ERRORS, OSError) as error:
        raise SidecarError(f"cannot reach Redis at {address(settings)}: {error}") from None


def address(settings: RedisSettings) -> str:
    """Where Redis is, without the password."""
    parts = urlsplit(settings.url.get_secret_value() if settings.url else "")
    if settings.uses_sentinel:
        return ",".join(f"{host}:{port}" for host, port in sentinel.addresses(parts))
    return f"{parts.hostname}:{parts.port or 6379}" if parts.hostname else parts.path


def drop_connections(client: Client) -> None:
    """Make the next command look the address up again. A cluster's client needs no help, since nodes redirect it."""
    if isinstance(client, redis.Redis):
        client.connection_pool.disconnect(inuse_connections=False)


def primaries(client: Client) -> list[redis.Redis]:
    if isinstance(client, redis.Redis):
        return [client]
    return [client.get_redis_connection(node) for node in client.get_primaries()]  # type: ignore[no-untyped-call]


def info(client: Client, section: str) -> list[dict[str, Any]]:
    """A section of INFO from each primary. A managed service may leave fields out, or forbid the command."""
    try:
        return [node.info(section) for node in primaries(client)]
    except ResponseError:
        return [{}]


def _is_cluster(client: redis.Redis) -> bool:
    if (enabled := info(client, "cluster")[0].get("cluster_enabled")) is not None:
        return bool(enabled)
    try:
        return bool(client.execute_command("CLUSTER SLOTS"))  # type: ignore[no-untyped-call]
    except ResponseError:
        return False
