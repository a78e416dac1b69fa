"""No message, file or schema makes the reader raise, and whatever it gives can be joined and written."""

import base64

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from hypothesis import given
from hypothesis import strategies as st

from sidecar.errors import SidecarError
from sidecar.intake.formats.protobuf import descriptors, documents
from sidecar.intake.reader import Reader
from sidecar.parsing.faults import Fault
from tests.intake.formats.protobuf.shop import CLOSED, FROM_FILES, bare, delimited, descriptor_set, message, settings_in
from tests.intake.reading import NOW, ORIGIN, read_saved
from tests.intake.test_fuzz import damaged, join, registry  # noqa: F401

FULL = f"""{CLOSED} wrapped {{}} verdict: FINE big_id: 7 score: 0.1 blob: "a" by_rank {{ key: 1 value: 2 }} counts: 1
    children {{ stars: 1 }} took {{ nanos: 1 }} day {{ year: 2026 month: 3 day: 4 }} by_flag {{ value: FINE }}
    extra {{ fields {{ key: "a" value {{ list_value {{ values {{ number_value: 1 }} }} }} }} }}
    payload {{ [type.googleapis.com/shop.Refund] {{ amount {{ value: "a" scale: 2 }} }} }}"""


@pytest.fixture(scope="module", params=["false", "true"])
def settings(request, tmp_path_factory):
    own = f"{FROM_FILES}accept_unknown_fields = {request.param}"
    return settings_in(tmp_path_factory.mktemp("shop"), own, event_id='{ body = "big_id" }')


@given(data=st.data())
def test_any_bytes_in_a_message(join, settings, data):  # noqa: F811
    prefix = data.draw(st.sampled_from([b"", b"\0\0\0\0\1\0"]))
    items = Reader(settings, ["closed"]).read(data.draw(damaged(prefix + bare(FULL)) | st.binary()), ORIGIN, NOW)
    assert items
    join(settings, items)


@given(data=st.data())
def test_any_bytes_in_a_file(settings, tmp_path_factory, data):
    file = tmp_path_factory.getbasetemp() / "closed.pb"
    try:
        assert read_saved(settings, file, data.draw(damaged(delimited(message(FULL), message(CLOSED)))), "closed")
    except SidecarError as error:
        assert str(error).startswith(f"cannot read {file}: ")


@given(data=st.data())
def test_any_schema_in_a_registry(data):
    files = {file.name: file.SerializeToString() for file in FileDescriptorSet.FromString(descriptor_set()).file}
    references = tuple((name, base64.b64encode(files[name])) for name in ("shop/base.proto", "shop/agent.proto"))
    schema = bytearray(files["shop/events.proto"])
    schema[data.draw(st.integers(0, len(schema) - 1))] = data.draw(st.integers(0, 20) | st.integers(0, 255))
    try:
        if (types := descriptors.from_registry(base64.b64encode(schema), references)) and (found := types.at([0])):
            assert "@type" in documents.read(found, bare(FULL), documents.Options(True, bool, (types,)))
    except Fault as fault:
        assert isinstance(fault.partial_content(), dict | None)
