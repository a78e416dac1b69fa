"""Takes records over HTTP. It answers 200 only once every record of the request is stored, the bad ones too."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import Counter

from sidecar.errors import SidecarError
from sidecar.intake.left_out import Tally, zeros
from sidecar.intake.reader import Unavailable
from sidecar.runtime.http import bodies, tokens
from sidecar.runtime.http.bodies import Rejected
from sidecar.runtime.http.connections import connection_limit
from sidecar.runtime.http.routes import CONTROL_ROUTE, ControlRoute, MappedRoute, Route
from sidecar.runtime.http.sink import NotStored, Sink
from sidecar.settings import Settings

RECORDS_ROUTE = "/v1/records"
_STATUSES = (200, 400, 401, 403, 408, 413, 415, 429, 503)
_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_NOT_FOR_MAPPINGS = ("authorization", "cookie", "content-encoding", "content-length")
_BYTES_PER_REQUEST = 16 << 10
_BYTES_PER_RECORD = 256


class Intake:
    def __init__(self, settings: Settings, sink: Sink, count: Callable[[Tally], None] = lambda _: None) -> None:
        """`count` is told what became of the inputs' messages, once their request is stored."""
        self._http, self._sink, self._count = settings.http, sink, count
        count(Tally(dict.fromkeys(zeros(settings), 0)))
        self._token = self._read_token()
        self._pending_bytes = 0
        # While the sink is down, requests that wait for it must leave connections for the probes.
        self._slots = asyncio.Semaphore(connection_limit(self._http) * 3 // 4)
        self._routes = [Route(settings, RECORDS_ROUTE)]
        if sink.takes_control:
            self._routes.append(ControlRoute(settings, CONTROL_ROUTE))
        for path, inputs in settings.input_routes().items():
            if path in (RECORDS_ROUTE, CONTROL_ROUTE):
                raise SidecarError(f"inputs.{inputs[0]}: the route {path} is the sidecar's own: choose another")
            self._routes.append(MappedRoute(settings, path, inputs))
        meaning = "Requests that brought records, by the status of the answer."
        self.requests = Counter("provenance_http_requests", meaning, ["code"], registry=None)
        for status in _STATUSES:
            self.requests.labels(status)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(route.path, partial(self._answer, route, asyncio.Lock())) for route in self._routes]

    def _read_token(self) -> bytes | None:
        http, token = self._http, tokens.checked("http.token", self._http.read_token())
        if token is None and not (http.on_loopback or http.allow_anonymous):
            raise SidecarError(
                f"http.listen is {http.listen}, which other machines can reach: "
                "set http.token (or SIDECAR_HTTP__TOKEN), or http.allow_anonymous = true"
            )
        return token

    async def _answer(self, route: Route, lock: asyncio.Lock, request: web.Request) -> web.Response:
        try:
            self._admit(route, request)
            response = web.Response(body=await self._take(route, lock, request), content_type="application/json")
        except (Rejected, NotStored, Unavailable) as error:
            status = error.status if isinstance(error, Rejected) else 503
            response = web.json_response({"error": str(error)}, status=status, headers=_EXTRA_HEADERS.get(status))
        self.requests.labels(response.status).inc()
        return response

    def _admit(self, route: Route, request: web.Request) -> None:
        if self._token:
            if not tokens.is_given(request, self._token):
                raise Rejected(401, "send the sidecar's http.token, as the header Authorization: Bearer TOKEN")
        elif "Origin" in request.headers:  # Any page that a browser has open can post to loopback.
            raise Rejected(403, "a request from a web page needs a token: set http.token")
        elif isinstance(route, ControlRoute) and not self._http.on_loopback:
            raise Rejected(403, "an operator's commands need a token when http.listen is not loopback: set http.token")

    async def _take(self, route: Route, lock: asyncio.Lock, request: web.Request) -> bytes:
        zipped = bodies.is_gzip(request.headers.get("Content-Encoding", ""))
        if (request.content_length or 0) > route.max_bytes:
            raise bodies.too_large(route.max_bytes)
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in _NOT_FOR_MAPPINGS]
        with self._memory_budget() as hold:
            body = await self._receive(request, route.max_bytes, hold)
            if self._slots.locked():
                raise Rejected(429, "too many requests are waiting to be stored (http.max_connections): try again")
            async with self._slots:
                async with lock:
                    if zipped:
                        body = await asyncio.to_thread(bodies.decompress, body, route.max_bytes)
                        hold(len(body))
                    items = await asyncio.to_thread(route.read, body, headers)
                    tally = route.take_tally()
                    hold(len(items) * _BYTES_PER_RECORD)
                if items:
                    await self._sink.store(items)
                self._count(tally)
                return await asyncio.to_thread(route.answer, items)

    async def _receive(self, request: web.Request, limit: int, hold: Callable[[int], None]) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(self._http.timeout_s):
                async for chunk in request.content.iter_any():
                    if len(body) + len(chunk) > limit:
                        raise bodies.too_large(limit)
                    hold(len(chunk))
                    body += chunk
        except TimeoutError:
            raise Rejected(408, f"the body took over {self._http.timeout_s:g} s (http.timeout_s)") from None
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise Rejected(400, "the body was cut short") from None
        return bytes(body)

    @contextmanager
    def _memory_budget(self) -> Iterator[Callable[[int], None]]:
        """Count a request's memory until it is answered. A request that is alone is never refused for memory."""
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._pending_bytes > mine and self._pending_bytes + size > self._http.max_pending_bytes:
                raise Rejected(429, "too many records are waiting to be stored (http.max_pending_bytes): try again")
            mine += size
            self._pending_bytes += size

        try:
            hold(_BYTES_PER_REQUEST)
            yield hold
        finally:
            self._pending_bytes -= mine
