import json
import os
import subprocess
import sys

from confluent_kafka.admin import NewTopic

from tests.runtime.live.test_live import QUICK, now

MAPPED = """
[inputs.theirs]
topic = "%s"
[[inputs.theirs.records]]
type = "decision"
path = "p"
decision_id = { body = "decision_id" }
event_time = { body = "event_time" }
selected = %s
"""
# No Python client will send such a name, unless it is misled.
PRODUCE = """
import asyncio, sys
from aiokafka import AIOKafkaProducer
class Name(str):
    def encode(self, *_): return b"a\\xff"
async def main(bootstrap, value, *topics):
    async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
        for topic in topics:
            await producer.send_and_wait(topic, value.encode(), headers=[(Name("a"), b"1"), ("choice", b"go")])
asyncio.run(main(*sys.argv[1:]))
"""


def test_a_header_whose_name_is_not_utf8_refuses_only_a_record_that_needs_headers(deploy, prefix):
    plain, headed = f"{prefix}-plain", f"{prefix}-headed"
    inputs = MAPPED % (plain, '"go"') + (MAPPED % (headed, '{ header = "choice" }')).replace("theirs", "headed")
    with deploy(QUICK + inputs, partitions=1) as live:
        for future in live.admin.create_topics([NewTopic(plain, 1), NewTopic(headed, 1)]).values():
            future.result()
        worker = live.start_worker()
        arguments = [live.kafka.bootstrap, json.dumps(now("decision", decision_id="d")), plain, headed]
        environment = os.environ | {"AIOKAFKA_NO_EXTENSIONS": "1"}
        subprocess.run([sys.executable, "-c", PRODUCE, *arguments], env=environment, check=True)
        live.catch_up()
        assert live.labels()["p", "d", "t"]["action"] == "go"
        assert [(one["reason"], one["origin"]["topic"]) for one in live.records("quarantine")] == [("invalid", headed)]
        assert worker.metric("provenance_input_messages_total", input="theirs", result="read") == 1
