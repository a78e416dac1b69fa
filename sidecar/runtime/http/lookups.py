"""The routes that look up a decision or a case. Their answers are personal data, so no id is logged or counted."""

import asyncio
import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from typing import Protocol
from urllib.parse import unquote

import msgspec
from aiohttp import web
from prometheus_client import Counter

from sidecar.errors import SidecarError
from sidecar.runtime.http import tokens
from sidecar.runtime.http.connections import connection_limit
from sidecar.settings.http import HttpSettings

DECISIONS_ROUTE, CASES_ROUTE = "/v1/decisions", "/v1/cases"
DEFAULT_PAGE, LARGEST_PAGE = 20, 100

_log = logging.getLogger(__name__)
_THREADS = 2
"""They are the lookups' own, so that a slow one takes no thread from the intake or the metrics."""
_MOST_WAITING = 32
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Code(StrEnum):
    BAD_REQUEST = "bad_request"
    WRONG_TOKEN = "wrong_token"
    LOOKUPS_OFF = "lookups_off"
    UNKNOWN_PATH = "unknown_path"
    NOT_OPEN = "not_open"
    ERASED = "erased"
    BUSY = "busy"
    INTERNAL = "internal"
    UNAVAILABLE = "unavailable"


STATUS_OF = {
    Code.BAD_REQUEST: 400,
    Code.WRONG_TOKEN: 401,
    Code.LOOKUPS_OFF: 403,
    Code.UNKNOWN_PATH: 404,
    Code.NOT_OPEN: 404,
    Code.ERASED: 410,
    Code.BUSY: 429,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
}


class NoAnswer(Exception):
    """The message never repeats the id, since a caller may log it."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Finder(Protocol):
    """Reads the state. Its methods are called from several threads, and return an answer or raise `NoAnswer`."""

    decision_type: type
    case_type: type
    """The types of the answers, for the OpenAPI description."""

    def decision(self, path: str, decision_id: str) -> object: ...

    def case(self, path: str, case_id: str, after: str | None, limit: int) -> object: ...


class Lookups:
    def __init__(self, http: HttpSettings, finder: Finder) -> None:
        self._finder, self._timeout_s = finder, http.timeout_s
        self._token = tokens.checked("http.lookup_token", http.read_lookup_token())
        if self._token and http.read_lookup_token() == http.read_token():
            raise SidecarError("http.lookup_token is the same as http.token, which every sender has: choose another")
        self._pool = ThreadPoolExecutor(_THREADS, "lookup")
        # The intake may take three quarters of the connections, and the probes need some.
        self._slots = threading.Semaphore(min(_MOST_WAITING, max(1, connection_limit(http) // 8)))
        meaning = "Lookups of a decision or a case, by the status of the answer."
        self.requests = Counter("provenance_http_lookups", meaning, ["code"], registry=None)
        for status in (200, *STATUS_OF.values()):
            self.requests.labels(status)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(route + r"/{names:[\s\S]*}", partial(self._answer, question), allow_head=False)
            for route, question in ((DECISIONS_ROUTE, self._of_decision), (CASES_ROUTE, self._of_case))
        ]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def _answer(
        self, question: Callable[[web.Request], Callable[[], object]], request: web.Request
    ) -> web.Response:
        try:
            self._admit(request)
            status, body = 200, await self._in_a_thread(question(request))
        except NoAnswer as error:
            status, body = STATUS_OF[error.code], _json({"error": str(error), "code": error.code})
        self.requests.labels(status).inc()
        headers = _PRIVATE | _EXTRA_HEADERS.get(status, {})
        return web.Response(body=body, status=status, content_type="application/json", headers=headers)

    def _admit(self, request: web.Request) -> None:
        if self._token is None:
            raise NoAnswer(Code.LOOKUPS_OFF, "lookups are off until http.lookup_token is set")
        if not tokens.is_given(request, self._token):
            raise NoAnswer(Code.WRONG_TOKEN, "send http.lookup_token, as the header Authorization: Bearer TOKEN")

    def _of_decision(self, request: web.Request) -> Callable[[], object]:
        return partial(self._finder.decision, *_path_and_id(request, parameters=()))

    def _of_case(self, request: web.Request) -> Callable[[], object]:
        limit = request.query.get("limit", str(DEFAULT_PAGE))
        if not (limit.isascii() and limit.isdigit() and len(limit) < 9 and 1 <= int(limit) <= LARGEST_PAGE):
            raise NoAnswer(Code.BAD_REQUEST, f"limit is a whole number from 1 to {LARGEST_PAGE}")
        names = _path_and_id(request, parameters=("after", "limit"))
        return partial(self._finder.case, *names, request.query.get("after"), int(limit))

    async def _in_a_thread(self, find: Callable[[], object]) -> bytes:
        if not self._slots.acquire(blocking=False):
            raise NoAnswer(Code.BUSY, "too many lookups are waiting: try again")
        work = self._pool.submit(_encoded, find)
        work.add_done_callback(lambda _: self._slots.release())  # A lookup that has timed out may still be running.
        try:
            return await asyncio.wait_for(asyncio.wrap_future(work), self._timeout_s)
        except TimeoutError:
            message = f"the state could not be read within {self._timeout_s:g} s (http.timeout_s): try again"
            raise NoAnswer(Code.UNAVAILABLE, message) from None


def _path_and_id(request: web.Request, parameters: tuple[str, ...]) -> tuple[str, str]:
    """They are split before they are decoded, since either may hold a slash. The id is all the rest."""
    # Ignoring `?as_of=` would answer another question, and so would cutting an id at a `?` that was not encoded.
    if set(request.query).difference(parameters):
        takes = f"only the parameters {' and '.join(parameters)}" if parameters else "no parameters"
        raise NoAnswer(Code.BAD_REQUEST, f"this route takes {takes}: write a ? in an id as %3F")
    try:
        _, _, _, path, name = (unquote(part, errors="strict") for part in request.rel_url.raw_path.split("/", 4))
        (path + name).encode()
    except ValueError:
        path = name = ""
    if not (path and name):
        raise NoAnswer(Code.BAD_REQUEST, "end the address with /PATH/ID, each in percent-encoded UTF-8")
    return path, name


def _encoded(find: Callable[[], object]) -> bytes:
    try:
        return _json(find())
    except NoAnswer:
        raise
    except Exception as error:  # Its message may quote a record, so only its type and place are logged.
        _log.error("a lookup failed: %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        raise NoAnswer(Code.INTERNAL, "the lookup failed: see the sidecar's log") from None


def _json(answer: object) -> bytes:
    return msgspec.json.encode(answer) + b"\n"
