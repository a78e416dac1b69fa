"""TLS for the connections that Python makes beside librdkafka's."""

import ssl
from pathlib import Path


def client_context(ca_file: Path | None) -> ssl.SSLContext:
    """Verify the chain and the host name, and accept the authorities that librdkafka accepts.

    From 3.13, Python also demands every extension of RFC 5280. An authority from a plain `openssl req -x509` has no
    key usage, so one Kafka client would connect and the other would not.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
