"""Serves metrics, probes, the HTTP intake and lookups, on the configured address and no other."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry, generate_latest

from sidecar.intake.left_out import Tally
from sidecar.runtime.http import openapi
from sidecar.runtime.http.connections import accepting, track_requests
from sidecar.runtime.http.intake import Intake
from sidecar.runtime.http.kafka_sink import KafkaSink
from sidecar.runtime.http.lookups import Finder, Lookups
from sidecar.runtime.http.sink import Sink
from sidecar.settings import Settings

Probe = Callable[[], str | None]
"""Returns what is wrong, or None."""

_LONGEST_LINE = 32 << 10
"""It leaves room for the longest path, id and cursor of a lookup, once they are percent-encoded."""

_log = logging.getLogger(__name__)
# The error for a malformed request quotes it, token and all. The sender gets a 400.
_log.addFilter(lambda line: not (line.exc_info and isinstance(line.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def serving(
    settings: Settings,
    registry: CollectorRegistry,
    health: Probe,
    readiness: Probe,
    sink: Sink | None = None,
    remark: Probe = lambda: None,
    count: Callable[[Tally], None] = lambda _: None,
    finder: Finder | None = None,
) -> AsyncIterator[None]:
    """With no `sink`, records go to Kafka. On leaving, the requests in hand are answered first.

    `remark` gives what `/readyz` is to mention without failing, and `count` is as for `Intake`. With no `finder`
    there are no routes for lookups.
    """
    own = KafkaSink(settings) if sink is None and settings.kafka.bootstrap else None
    sink = sink or own

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    probes: dict[str, Probe] = {
        "/healthz": lambda: health() or (own.health() if own else None),
        "/readyz": readiness,
        "/readyz/intake": own.readiness if own else readiness,  # A worker stores posts even while it cannot join.
    }

    async def probe(request: web.Request) -> web.Response:
        trouble = probes[request.path]()
        well = f"ok, but {note}" if request.path == "/readyz" and (note := remark()) else "ok"
        return web.Response(text=f"{trouble or well}\n", status=503 if trouble else 200)

    async def description(_: web.Request) -> web.Response:
        return web.json_response(described)

    app = web.Application(middlewares=[track_requests])
    app.add_routes([web.get("/metrics", metrics), *(web.get(path, probe) for path in probes)])
    posts: list[web.RouteDef] = []
    async with AsyncExitStack() as stack:
        if sink:
            intake = Intake(settings, sink, count)
            posts = intake.routes()
            registry.register(intake.requests)
            stack.callback(registry.unregister, intake.requests)
        if finder:
            lookups = Lookups(settings.http, finder)
            stack.callback(lookups.close)
            app.add_routes(lookups.routes())
            registry.register(lookups.requests)
            stack.callback(registry.unregister, lookups.requests)
        described = openapi.describe([route.path for route in posts], finder)
        app.add_routes([*posts, web.get(openapi.OPENAPI_ROUTE, description)])
        if own:
            await stack.enter_async_context(own)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_log,
            auto_decompress=False,
            max_line_size=_LONGEST_LINE,
            keepalive_timeout=settings.http.idle_timeout_s + settings.http.timeout_s,  # Never before our own.
            shutdown_timeout=settings.http.timeout_s + 2,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        await stack.enter_async_context(accepting(settings.http, runner.server))
        yield


def stop_signal() -> asyncio.Event:
    """Set by SIGTERM or Ctrl-C."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
