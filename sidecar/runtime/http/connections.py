"""Accepts connections up to a limit, and closes those that keep the server waiting.

aiohttp has no limit, and no deadline for headers or for an answer to be read. So each of its handlers is wrapped in a
`_Connection`, which knows whether the server or the sender is the one to act next.
"""

import asyncio
import errno
import logging
import resource
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import cast

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from sidecar.errors import SidecarError
from sidecar.settings.http import HttpSettings

_log = logging.getLogger(__name__)
_BACKLOG = 1024
_GRACE_S = 0.25
"""A connection has this long to send its request before a newer one may take its place."""
_RETRY_S = 0.02


def connection_limit(http: HttpSettings) -> int:
    """Three quarters of the files that the process may open are left for the state, the ledger and Kafka."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return http.max_connections if files == resource.RLIM_INFINITY else min(http.max_connections, files // 4)


class _Connection(asyncio.Protocol):
    def __init__(self, handler: asyncio.Protocol, http: HttpSettings, connections: set["_Connection"]) -> None:
        self._handler, self._http, self._connections = handler, http, connections
        self._body: StreamReader | None = None
        self._between_requests = False
        self._deadline: asyncio.TimerHandle | None = None
        self.idle_since = time.monotonic()

    @property
    def awaits_answer(self) -> bool:
        """A whole request has come, so it is the server's turn."""
        return self._body is not None and self._body.is_eof()

    @contextmanager
    def handling(self, body: StreamReader) -> Iterator[None]:
        """The intake has its own deadlines, for the body and for storing it."""
        self._body, self._between_requests = body, False
        self._close_after(None)
        try:
            yield
        finally:
            self._body, self._between_requests, self.idle_since = None, True, time.monotonic()
            self._close_after(self._http.idle_timeout_s)

    def abort(self) -> None:
        """Closing would wait for the sender to read what is left of its answer."""
        self._connections.discard(self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)
        self._close_after(self._http.timeout_s)
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._between_requests or self._body is not None:  # Headers that trickle in earn no more time.
            self.idle_since = time.monotonic()
        if self._between_requests:
            self._between_requests = False
            self._close_after(self._http.timeout_s)
        self._handler.data_received(data)

    def pause_writing(self) -> None:
        self._close_after(self._http.timeout_s)
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._close_after(self._http.idle_timeout_s if self._body is None else None)
        self._handler.resume_writing()

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        self._close_after(None)
        self._handler.connection_lost(error)

    def _close_after(self, seconds: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        if seconds is not None and self in self._connections:
            self._deadline = asyncio.get_running_loop().call_later(seconds, self.abort)


@web.middleware
async def track_requests(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The application that `accepting` serves must have this."""
    connection = request.transport and request.transport.get_protocol()
    if not isinstance(connection, _Connection):  # The sender has gone.
        return await handler(request)
    with connection.handling(request.content):
        return await handler(request)


@asynccontextmanager
async def accepting(http: HttpSettings, new_handler: Callable[[], asyncio.Protocol]) -> AsyncIterator[None]:
    """On leaving it stops listening. The connections are then their handlers' to close."""
    loop, limit = asyncio.get_running_loop(), connection_limit(http)
    connections: set[_Connection] = set()

    async def accept(listener: socket.socket) -> None:
        # One at a time: asyncio's own server opens hundreds of sockets before a protocol hears of the first.
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
                await _make_room(connections, limit)
                await loop.connect_accepted_socket(lambda: _Connection(new_handler(), http, connections), accepted)
            except OSError:  # The sender gave up, or the machine is out of files for now.
                await asyncio.sleep(_RETRY_S)

    if limit < http.max_connections:
        _log.info("the limit on open files (ulimit -n) leaves room for %d HTTP connections", limit)
    with ExitStack() as stack:
        tasks = [asyncio.create_task(accept(listener)) for listener in _listen(http, stack)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _make_room(connections: set[_Connection], limit: int) -> None:
    while len(connections) >= limit:
        idlest = min((one for one in connections if not one.awaits_answer), key=lambda c: c.idle_since, default=None)
        if idlest and time.monotonic() - idlest.idle_since > _GRACE_S:
            idlest.abort()
        else:
            await asyncio.sleep(_RETRY_S)


def _listen(http: HttpSettings, stack: ExitStack) -> list[socket.socket]:
    """A socket for each address of the host, as `localhost` has two. The machine may have IPv6 switched off."""
    listeners: list[socket.socket] = []
    try:
        found = dict.fromkeys(socket.getaddrinfo(http.host, http.port, type=socket.SOCK_STREAM))
        for family, *_, address in sorted(found, key=lambda entry: entry[0] != socket.AF_INET):
            try:
                listeners.append(stack.enter_context(socket.create_server(address, family=family, backlog=_BACKLOG)))
                listeners[-1].setblocking(False)
            except OSError as error:
                if not listeners or error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                    raise
    except OSError as error:
        raise SidecarError(f"http.listen: cannot listen on {http.listen}: {error.strerror}") from None
    return listeners
