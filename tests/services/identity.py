"""An identity provider on loopback: OIDC's token endpoint and key set, and a stand-in for MSK's check of IAM tokens."""

import base64
import hashlib
import hmac
import json
import os
import ssl
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "sidecar", "oidc-s3cret/:7"
AWS_KEY_ID, AWS_SECRET, AWS_REGION = "AKIDMADEUPFORTESTS", "aws-s3cret-made-up", "eu-west-1"


def use_aws_credentials(monkeypatch, secret):
    """Leave AWS's library this made-up secret, or none, and no file or address at which to look for another."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ROLE_SESSION_NAME", "test")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    if secret:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS_KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)


class IdentityProvider:
    """A context manager. It answers at `url`, and at `secure_url` with the certificate in `folder`."""

    def __init__(self, folder):
        self.lifetime_s = 300
        self.answer = None
        """A status, body and headers to give in place of a token."""
        self.forms, self.issued, self.refused = [], [], 0
        self._key = RSAKey.generate_key(2048, {"kid": "one", "use": "sig", "alg": "RS256"})
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        self._servers[1].socket = context.wrap_socket(self._servers[1].socket, server_side=True)
        self.url = f"http://127.0.0.1:{self._servers[0].server_port}"
        self.secure_url = f"https://127.0.0.1:{self._servers[1].server_port}"

    def __enter__(self):
        for server in self._servers:
            server.provider = self
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def keys(self, *_):
        return 200, {"keys": [self._key.as_dict(private=False)]}

    def token(self, headers, body):
        if self.answer:
            self.refused += 1
            return self.answer
        basic = base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode()
        if [unquote_plus(part) for part in basic.split(":", 1)] != [CLIENT_ID, CLIENT_SECRET]:
            return 401, {"error": "invalid_client", "error_description": f"{basic} is wrong"}
        self.forms.append(form := dict(parse_qsl(body)))
        now = int(time.time())
        claims = {"sub": CLIENT_ID, "aud": form.get("audience", "kafka"), "iat": now, "exp": now + 1 + self.lifetime_s}
        self.issued.append(jwt.encode({"alg": "RS256", "kid": "one"}, claims, self._key))
        return 200, {"access_token": self.issued[-1], "token_type": "Bearer", "expires_in": self.lifetime_s}

    def iam(self, _, token):
        """Check a presigned URL as AWS describes Signature Version 4, and answer with when it expires."""
        url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
        query = dict(parse_qsl(url.query))
        signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
        scope = [query["X-Amz-Date"][:8], AWS_REGION, "kafka-cluster", "aws4_request"]
        host, key = f"host:kafka.{AWS_REGION}.amazonaws.com\n", f"AWS4{AWS_SECRET}".encode()
        request = ["GET", "/", urlencode(sorted(query.items()), quote_via=quote), host, "host", _sha256("")]
        signed = ["AWS4-HMAC-SHA256", query["X-Amz-Date"], "/".join(scope), _sha256("\n".join(request))]
        for part in (*scope, "\n".join(signed)):
            key = hmac.digest(key, part.encode(), "sha256")
        if signature != key.hex() or query["Action"] != "kafka-cluster:Connect":
            return 403, {}
        signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
        return 200, (int(signed_at.timestamp()) + int(query["X-Amz-Expires"])) * 1000


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, answer, *headers = getattr(self.server.provider, self.path[1:])(self.headers, body)
        self.send_response(status)
        for header in (("Content-Type", "application/json"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
