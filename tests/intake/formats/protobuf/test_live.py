"""Protobuf through a real worker and broker, written by Confluent's serializer."""

import time
from datetime import UTC, datetime
from uuid import UUID

from confluent_kafka.admin import NewTopic
from confluent_kafka.schema_registry import header_schema_id_serializer

from tests.intake.formats.protobuf.shop import message, serialized, settings_text
from tests.intake.reading import avro, shipped
from tests.live import Deployment
from tests.services import wait_for
from tests.services.registry import guid

PATHS = """
[paths.support]
requires = []
targets.needed = { window = "1s", grace = "1s", sources.helpdesk = { kind = "exposed", windowed = false } }
"""


def test_outcomes_wait_for_the_registry_and_give_their_labels(kafka, redis_server, registry, prefix, tmp_path):
    topic, now = f"{prefix}-closed", int(time.time())
    text = 'registry.output = "json"\n' + settings_text(f'topic = "{topic}"', registry) + PATHS
    with Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix) as live:
        live.create_inputs()
        live.admin.create_topics([NewTopic(topic, 1)])[topic].result(60)
        schema = shipped("decision")
        in_header = {"__value_schema_id": b"\1" + guid(int.from_bytes(registry.add("decisions", schema))).bytes}
        for name in ("d1", "d2", "d3"):
            decision = {"path": "support", "decision_id": name, "event_time": (now - 1) * 10**6, "selected": "general"}
            live.send(avro(schema, decision), "decisions", headers=in_header)

        def closed(name, more=""):
            return message(f'ticket: "{name}" closedAt {{ seconds: {now} }} {more}')

        headers = []
        value = serialized(registry, closed("d2"), headers, schema_id_serializer=header_schema_id_serializer)
        live.producer.produce(topic, value, headers=headers)
        live.producer.produce(topic, serialized(registry, closed("d1", "escalated: true")))
        live.producer.produce(topic, serialized(registry, closed("d3", "escalated: true"))[:-1])
        live.flush()

        registry.status, asked = 503, len(registry.calls)
        first_schema = ("GET", "schemas", "guids", str(UUID(bytes=headers[0][1][1:17])))
        live.start_worker()
        wait_for(lambda: registry.calls[asked:].count(first_schema) > 1, 60, "the worker to ask again")
        registry.status = None
        live.catch_up(beyond=datetime.fromtimestamp(time.time() + 3, UTC))

        labels = {name: label for (_, name, _), label in live.labels().items()}
        assert (labels["d1"]["value"], labels["d2"]["value"]) == (1, 0)
        assert labels["d3"]["gaps"] == ["unusable_record"]
        [entry] = (entry for entry in live.records("quarantine") if entry["subject"] == "record")
        assert (entry["decision_id"], "cut short" in entry["detail"]) == ("d3", True)
