"""A real server in this process, whose every answer is checked against the OpenAPI description that it serves.

`python -m tests.runtime.http.described` writes the repository's copy of the description again.
"""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest, MockResponse
from prometheus_client import CollectorRegistry

from sidecar.operate.lookup.finder import StateFinder
from sidecar.runtime.http import openapi
from sidecar.runtime.http.intake import RECORDS_ROUTE
from sidecar.runtime.http.routes import CONTROL_ROUTE
from sidecar.runtime.http.server import serving
from sidecar.settings import parse_settings
from tests.runtime.http.sidecars import ROOT, call
from tests.services import free_port

PUBLISHED = ROOT / "docs/reference/openapi.json"


def closed(part):
    """The description with no room for keys that it does not name. Clients are given room, for later releases."""
    if isinstance(part, list):
        return list(map(closed, part))
    if not isinstance(part, dict):
        return part
    closing = {"additionalProperties": False} if part.get("type") == "object" and "properties" in part else {}
    return closing | {key: closed(value) for key, value in part.items()}


@cache
def _validator(text):
    return OpenAPI.from_dict(closed(json.loads(text)), Config(spec_validator_cls=None))


class Checked:
    def __init__(self, port):
        self.port, self.description = port, call(port, openapi.OPENAPI_ROUTE).body
        self.seen = set()
        """Each described route and status that has been answered."""

    def ask(self, route, address=None, body=None, headers=None):
        """`route` is the described one that `address` is for."""
        answer = call(self.port, address or route, body, headers)
        request = MockRequest("http://localhost", "get" if body is None else "post", route)
        data = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        response = MockResponse(data.encode(), answer.status, dict(answer.headers), answer.headers["Content-Type"])
        _validator(json.dumps(self.description)).validate_response(request, response)
        self.seen.add((route, answer.status))
        return answer


@contextmanager
def checked(text, sink=None, finder=None, probe=lambda: None, file=ROOT / "sidecar.toml", **http):
    port, started, stop = free_port(), threading.Event(), threading.Event()
    environment = {f"SIDECAR_HTTP__{key}": str(value) for key, value in http.items()}
    settings = parse_settings(text, environment | {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{port}"}, file)

    async def serve():
        async with serving(settings, CollectorRegistry(), probe, probe, sink, finder=finder or StateFinder(settings)):
            started.set()
            await asyncio.to_thread(stop.wait)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(asyncio.run, serve())
        running.add_done_callback(lambda _: started.set())
        try:
            assert started.wait(30)
            if running.done():
                running.result()
            yield Checked(port)
        finally:
            stop.set()


if __name__ == "__main__":
    description = openapi.describe([RECORDS_ROUTE, CONTROL_ROUTE], StateFinder)
    PUBLISHED.write_text(json.dumps(description, indent=2) + "\n")
