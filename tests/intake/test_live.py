"""Mapped topics and Avro, in and out, through a real worker and broker."""

import json
import time
from datetime import UTC, datetime

from click.testing import CliRunner
from cloudevents.core.bindings.kafka import to_binary_event
from confluent_kafka.admin import NewTopic

from sidecar.cli import cli
from sidecar.ledger.codec import LedgerCodec
from tests.intake.reading import avro, record_schema, shipped, single_object
from tests.intake.test_kserve import event, response
from tests.live import Deployment
from tests.services import wait_for
from tests.services.registry import Registry

CLOSED = record_schema(ticket="string", at={"type": "long", "logicalType": "timestamp-millis"}, status="string")
SETTINGS = """
registry.url = "{registry}"

[paths.support]
requires = ["recommendation"]
link_wait = "1s"
targets.needed = {{ window = "1s", grace = "1s", sources.desk = {{ kind = "exposed", windowed = false }} }}

[inputs.model]
topic = "{prefix}-inference"
format = "kserve"
records = [{{ path = "support", score = {{ row = "score" }} }}]

[inputs.closed]
topic = "{prefix}-closed"
[[inputs.closed.records]]
type = "outcome"
path = "support"
target = "needed"
source = "desk"
decision_id = {{ key = "@" }}
event_time = {{ body = "at" }}
value = {{ body = "status", values = {{ escalated = 1, solved = 0 }} }}
"""


def test_mapped_topics_and_avro_in_give_avro_out(kafka, redis_server, prefix, tmp_path):
    with Registry() as registry:
        text = SETTINGS.format(registry=registry.url, prefix=prefix)
        with Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix) as live:
            live.create_inputs()
            for created in live.admin.create_topics([NewTopic(t, 2) for t in live.settings.input_topics()]).values():
                created.result(60)
            codec, now = LedgerCodec(live.settings), datetime.now(UTC)

            def ledger(stream):
                values = [message.value() for message in live.messages(stream)]
                assert all(value[0] == 0 for value in values)
                return [json.loads(codec.decode(value)) for value in values]

            def close(ticket, status, schema=CLOSED):
                row = {"ticket": ticket, "at": now, "status": status, "by": "ann"}
                live.producer.produce(f"{prefix}-closed", registry.add("closed", schema) + avro(schema, row), ticket)

            logged = to_binary_event(event(response([2], [0.9, 0.1]), time=now))
            live.producer.produce(f"{prefix}-inference", logged.value, headers=logged.headers)
            for row in (0, 1):
                decision = {"path": "support", "decision_id": f"d-1:{row}", "event_time": now, "selected": "general"}
                live.send(single_object(shipped("decision"), decision), "decisions")
            close("d-1:0", "escalated")
            close("d-2", "merged")
            live.flush()
            worker = live.start_worker()
            live.catch_up(beyond=datetime.fromtimestamp(time.time() + 3, UTC))

            registry.status, asked = 503, len(registry.calls)
            close("d-1:1", "solved", CLOSED | {"fields": [{"name": "by", "type": "string"}, *CLOSED["fields"]]})
            live.flush()
            wait_for(lambda: len(registry.calls) > asked + 1, 60, "the worker to ask again")
            assert worker.running
            registry.status = None
            live.catch_up()

            last = {one["decision_id"]: (one["recommendation"]["score"], one["value"]) for one in ledger("labels")}
            assert last == {"d-1:0": (0.9, 1), "d-1:1": (0.1, 0)}
            assert len(ledger("training")) == 2
            [entry] = ledger("quarantine")
            assert (entry["reason"], entry["origin"]["topic"]) == ("invalid", f"{prefix}-closed")
            assert "'merged' is not in its values" in entry["detail"]

            words = ["check", "--config", str(live.config), "--sample", "10"]
            shown = CliRunner().invoke(cli, words, env=live.environment, catch_exceptions=False).output
            assert "Records: 2 recommendation. Quarantined: none." in shown
            assert "Records: 2 outcome. Quarantined: 1 invalid." in shown
