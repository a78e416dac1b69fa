import json
import ssl
from datetime import UTC, datetime

import msgspec
import pytest
import trustme
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given
from hypothesis import strategies as st

from sidecar.errors import SidecarError
from sidecar.intake.reader import Unavailable
from sidecar.ledger.codec import LedgerCodec
from sidecar.rules.ledger import STREAMS, JournalEntry, OriginOut, QuarantineEntry, to_json
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.intake.reading import NOW, avro, settings_with, shipped
from tests.manual import blocks
from tests.rules.desk import Desk
from tests.services.registry import Registry
from tests.traffic import Traffic, settings_text

BEAT = JournalEntry(type="heartbeat", event_time=NOW, recorded_time=NOW, path="support", source="helpdesk")
ENTRY = to_json(BEAT)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(-1e300, 1e300) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.just("json") | st.text(), inner))


def codec_for(registry, more=""):
    return LedgerCodec(settings_with(f'[registry]\nurl = "{registry.url}"\n{more}'))


@pytest.fixture(scope="module")
def codec():
    with Registry() as registry:
        yield codec_for(registry)


def test_without_a_registry_the_ledger_is_json():
    codec = LedgerCodec(settings_with())
    assert not codec.avro
    assert codec.encode("journal", ENTRY) == codec.decode(ENTRY) == ENTRY


@pytest.mark.slow
def test_a_whole_ledger_comes_back_byte_for_byte(codec, tmp_path):
    events = [record | {"recorded_time": at.isoformat()} for at, record in Traffic(1, untidy=0.3).generate(40, 20)]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join([*map(to_json, events), b"\xff"]))
    replay(parse_settings(settings_text()), [(tmp_path / "in.jsonl", None)], tmp_path / "out")
    for stream in STREAMS:
        lines = (tmp_path / "out" / f"{stream}.jsonl").read_bytes().splitlines()
        lines = [line for line in lines if b'"retracted"' not in line]
        assert lines
        for line in lines:
            assert (message := codec.encode(stream, line))[0] == 0
            assert codec.decode(message) == codec.decode(line) == line


@pytest.mark.slow
@given(st.dictionaries(st.text(), VALUES, max_size=5), st.datetimes(datetime(1000, 1, 1), datetime(9100, 1, 1)))
def test_any_map_and_time_come_back_byte_for_byte(codec, definition, time):
    entry = JournalEntry(type="policy", event_time=time.replace(tzinfo=UTC), recorded_time=NOW, definition=definition)
    assert codec.decode(codec.encode("journal", to_json(entry))) == to_json(entry)


def test_a_span_comes_back_and_so_does_its_absence(codec):
    for since in (None, NOW):
        outage = to_json(JournalEntry(type="outage", event_time=NOW, recorded_time=NOW, since=since))
        assert codec.decode(codec.encode("journal", outage)) == outage
        fields = {"quarantine_id": "q", "status": "open", "reason": "feed_outage", "detail": "", "origin": OriginOut()}
        entry = to_json(QuarantineEntry(**fields, recorded_time=NOW, since=since, until=since))
        assert codec.decode(codec.encode("quarantine", entry)) == entry


def test_a_ledger_written_with_the_first_schemas_is_still_read(registry):
    old = shipped("journal", "v1")
    message = registry.add("provenance.journal-value", old) + avro(old, msgspec.structs.asdict(BEAT))
    assert msgspec.json.decode(codec_for(registry).decode(message), type=JournalEntry) == BEAT


def test_confluents_own_deserializer_reads_it(registry):
    message = codec_for(registry).encode("journal", ENTRY)
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    entry = deserialize(message, SerializationContext("provenance.journal", MessageField.VALUE))
    assert (entry["source"], entry["event_time"]) == ("helpdesk", NOW)
    assert json.loads(registry.schemas[0]["schema"]) == shipped("journal")
    assert list(registry.subjects) == ["provenance.journal-value"]


def test_an_outage_is_waited_out_and_matters_only_until_the_schema_is_known(registry):
    codec = codec_for(registry)
    registry.status = 503
    with pytest.raises(Unavailable, match="503"):
        codec.encode("journal", ENTRY)
    registry.status = None
    assert codec.decode(codec.encode("journal", ENTRY)) == ENTRY
    registry.status = 503
    assert codec.decode(codec.encode("journal", ENTRY)) == ENTRY


def test_a_schema_that_the_registry_refuses_stops_with_the_cause(registry):
    registry.status = 409
    with pytest.raises(SidecarError, match=r"refused the schema of provenance\.journal-value"):
        codec_for(registry).encode("journal", ENTRY)


def test_schemas_can_be_registered_beforehand(registry):
    codec = codec_for(registry, "register_schemas = false")
    with pytest.raises(SidecarError, match="lacks the schema"):
        codec.encode("journal", ENTRY)
    prefix = registry.add("provenance.journal-value", shipped("journal"))
    assert codec.encode("journal", ENTRY).startswith(prefix)


def test_the_ledger_can_stay_json_beside_a_registry(registry):
    assert codec_for(registry, 'output = "json"').encode("journal", ENTRY) == ENTRY
    assert not registry.calls


def test_avro_cannot_be_read_without_the_registry(codec):
    with pytest.raises(SidecarError, match=r"set registry\.url"):
        LedgerCodec(settings_with()).decode(codec.encode("journal", ENTRY))


def test_the_documented_settings_work_over_tls_with_a_password(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "registry-password").write_text("open:sesame\n")
    with Registry(tls) as registry:
        text = blocks("docs/reference/formats.md", "toml")[0].replace("https://registry.example.com", registry.url)
        with pytest.raises(Unavailable, match="CERTIFICATE"):
            LedgerCodec(settings_with(text, tmp_path / "sidecar.toml")).encode("journal", ENTRY)
        codec = LedgerCodec(settings_with(text + 'ca_file = "ca.pem"', tmp_path / "sidecar.toml"))
        registry.credentials = "sidecar:another"
        with pytest.raises(Unavailable, match=r"401: check registry\.username") as raised:
            codec.encode("journal", ENTRY)
        assert "sesame" not in str(raised.value)
        registry.credentials = "sidecar:open:sesame"
        assert codec.decode(codec.encode("journal", ENTRY)) == ENTRY


def test_scores_come_back_and_so_does_their_absence(codec):
    desk = Desk()
    desk.decide("d1")
    desk.recommend("d1", model_version="v2", shadow=True, scores={"cat": 0.75, "dog": 0})
    line = [value for stream, _, value in desk.outputs if stream == "labels"][-1]
    assert line.count(b'"scores"') == 1
    assert codec.decode(codec.encode("labels", line)) == line
    desk.close()
