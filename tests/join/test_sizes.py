"""Nothing that the join writes is over 8,000,000 bytes before compression."""

import io
import json

import fastavro
import pytest

from sidecar.intake.formats import schemas
from sidecar.intake.native import parse_json
from sidecar.join.engine import Engine
from sidecar.join.routing import decode_message, encode_message, encoded, key_of
from sidecar.join.values.reader import ValueReader
from sidecar.ledger.codec import SCHEMA_OF, _for_avro
from sidecar.rules import fan_out, quarantine, ticks
from sidecar.rules.messages import AssignOutcomes, Refusal
from sidecar.rules.records import Origin, StoredRecord
from sidecar.runtime.live.chunks import Watermarks, decode_chunk, encode_chunks
from sidecar.settings import parse_settings
from tests.join.cluster import MemoryStore
from tests.rules.desk import START, at
from tests.worst_cases import MOST_BYTES, SETTINGS, verdict, worst_cases

RULES = parse_settings(SETTINGS).rulebook()
ORIGIN = Origin("events", -1, 1)


@pytest.fixture(scope="module")
def cases():
    return worst_cases(START)


def chunks_of(messages):
    return encode_chunks(0, 0, 1, Watermarks(), Watermarks(), [(key_of(one), encode_message(one)) for one in messages])


def as_avro(stream, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schemas.own(SCHEMA_OF[stream]).parsed, _for_avro(json.loads(value)))
    return out.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "numbers that grow",
        "doubles",
        "updates",
        "updates in a case",
        "originals",
        "corrections",
        "long ids",
        "beside large entries",
    ],
)
def test_labels_entries_chunks_and_state(cases, name):
    records, says = cases[name]
    store, last = MemoryStore(), {}
    engine, expand = Engine(RULES, store), ValueReader(store.get).expand

    def commit():
        batch = engine.drain()
        store.save(batch.changes)
        for key, value in batch.changes.values.items():
            assert value is None or len(key) + max(len(value), len(expand(key, value))) < MOST_BYTES
        for stream, key, value in batch.outputs:
            assert len(key) + len(value or b"") < MOST_BYTES
            assert len(value or b"") < MOST_BYTES // 3 or len(as_avro(stream, value)) < MOST_BYTES
            if stream == "labels":
                last[json.loads(key)[1]] = value

    items = [parse_json(data, Origin("events", -1, line), START, None) for line, (_, data) in enumerate(records)]
    assert max(map(len, chunks_of(items))) < MOST_BYTES
    keys, messages = encoded(items)
    while keys:
        done = engine.receive(keys, messages)
        keys, messages = keys[done:], messages[done:]
        commit()
    while not engine.advance(ticks.reached(at(minutes=1))):
        commit()
    commit()
    assert verdict(json.loads(last[name])) == says


def test_a_refusal_of_any_size_goes_through_the_log_and_into_quarantine():
    refusal = Refusal(START, ORIGIN, b"\1" * (1 << 20), "invalid", "x" * MOST_BYTES)
    (chunk,) = chunks_of([refusal])
    assert len(chunk) < MOST_BYTES
    assert decode_message(decode_chunk(chunk).messages[0]).reason == "invalid"
    quarantine.refuse(context := Engine(RULES, MemoryStore()).context, refusal)
    assert 6 << 20 < len(context.outputs[0][2]) < MOST_BYTES


@pytest.mark.slow
def test_a_case_sends_no_more_than_a_decision_can_hold(cases):
    outcomes = [parse_json(data, ORIGIN, START, None).record for _, data in cases["updates"][0][1:]]
    context = Engine(RULES, MemoryStore()).context
    fan_out.send(context, AssignOutcomes(0, "p", "d", "c", [StoredRecord(one, START, ORIGIN) for one in outcomes]))
    assert len(chunks_of(context.messages)[0]) < MOST_BYTES
    assert context.messages[0].too_many
