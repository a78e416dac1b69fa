import base64
import gzip
import json

import pytest

from sidecar.ledger.mentions import Mentions

UUID = "0b7e1c52-3f4a-4a57-9d0e-6c1f2a9b8e77"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t-1", b"t-1"),
        ("t-1", b'{"case_id": "t-1", "value'),
        ("t-1", b"t-10,t-1,yes"),
        ("t-1", b"see t-1."),
        ("t-1", b"case:t-1/notes"),
        ("t-1", rb'{"note": "first\nt-1"}'),
        ("t-1", b"\xff\xfe\x80t-1\x90"),
        ("t-1", "case t-1 closed".encode("utf-16")),
        ("t-1", gzip.compress(b"case=t-1", mtime=0)),
        ("t-1", b'{"data": "%b"}' % base64.b64encode(b'{"ticket": "t-1"}')),
        ("t-1", b"\x00\x00\x00\x00\x07\x06t-1H" + UUID.encode()),
        (UUID, b"\x00\x00\x00\x00\x07\x06t-1H" + UUID.encode() + b"0"),
        ("7", b'{"ticket":7}'),
        ("7", b'{"ticket": 7.0}'),
        ("Zoë 😀/1", json.dumps({"body": json.dumps({"who": "Zoë 😀/1"})}).encode()),
        ("Zoë", "name;Zoë;".encode("latin-1")),
        ("ann@example.org", b"who=ann%40example.org&x=1"),
        ("(*)", b"a (*) b"),
    ],
)
def test_an_id_is_found_however_it_is_wrapped(name, message):
    assert Mentions(["another", name]).found_in(message)
    assert not Mentions(["another"]).found_in(message)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t-1", b"t-10 at-1 t-1-b t-1_x T-1 t-1.5"),
        ("t-1", b"\x00\x00\x00\x00\x07\x08t-10"),
        ("7", b'{"score": 0.7, "n": 17, "m": 7.5, "id": "t-7", "at": "2026-03-07T7:7:7Z", "v": "07"}'),
        ("a.c", b"abc"),
    ],
)
def test_part_of_another_token_is_not(name, message):
    assert not Mentions([name]).found_in(message)
