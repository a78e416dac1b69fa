"""A stand-in for a schema registry: the few calls of Confluent's REST API that its client makes for us."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID

from tests.services.process import free_port

_GUIDS = UUID("8f14e45f-ceea-467f-a0e6-000000000000").int


class Registry:
    """Set `status` to have every call answered with it, and `credentials` to require "user:password".

    Clear `compiles` for a registry that gives Protobuf only as source, and `has_guids` for one without GUIDs.
    """

    def __init__(self, tls=None):
        self.schemas, self.subjects, self.calls = [], {}, []
        self.status = self.credentials = None
        self.compiles = self.has_guids = True
        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, schema, **more):
        """Register a schema, and return the start of a message that was written with it."""
        return b"\0" + self._register(subject, {"schema": json.dumps(schema)} | more).to_bytes(4)

    def _register(self, subject, body):
        if body not in self.schemas:
            self.schemas.append(body)
        number = self.schemas.index(body) + 1
        if number not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(number)
        return number

    def _schema(self, number, query):
        """A Protobuf schema is registered compiled, but is given as source unless that format is asked for."""
        found = self.schemas[number - 1] | {"id": number} | ({"guid": str(guid(number))} if self.has_guids else {})
        if found.get("schemaType") == "PROTOBUF" and not (self.compiles and query.get("format") == ["serialized"]):
            found["schema"] = 'syntax = "proto3";'
        return found

    def _version(self, subject, number, query):
        version = self.subjects[subject].index(number) + 1
        return 200, self._schema(number, query) | {"subject": subject, "version": version}

    def answer(self, method, route, query, body, authorization):
        self.calls.append((method, *route))
        if self.status:
            return self.status, {"error_code": self.status, "message": "not now"}
        if self.credentials and authorization != "Basic " + base64.b64encode(self.credentials.encode()).decode():
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match method, route:
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self._schema(int(number), query)
            case "GET", ["schemas", "guids", _] if not self.has_guids:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
            case "GET", ["schemas", "guids", name] if 0 < UUID(name).int - _GUIDS <= len(self.schemas):
                return 200, self._schema(UUID(name).int - _GUIDS, query)
            case "GET", ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case "POST", ["subjects", subject, "versions"]:
                return 200, self._schema(self._register(subject, body), query)
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            case "GET", ["subjects", subject, "versions", version]:
                return self._version(subject, self.subjects[subject][int(version) - 1], query)
            case "POST", ["subjects", subject]:
                for number in self.subjects[subject]:
                    if _content(self.schemas[number - 1]) == _content(body):
                        return self._version(subject, number, query)
        return 404, {"error_code": 40403, "message": "Schema not found"}


def guid(number):
    return UUID(int=_GUIDS + number)


def _content(body):
    return body["schema"] if body.get("schemaType") == "PROTOBUF" else json.loads(body["schema"])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        route = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        query = parse_qs(urlsplit(self.path).query)
        status, reply = self.server.registry.answer(self.command, route, query, body, self.headers["Authorization"])
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
