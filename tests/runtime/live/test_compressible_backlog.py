"""A backlog that is small in Kafka and large once it is decoded."""

import json
import re
from pathlib import Path

from confluent_kafka import Producer

from sidecar.kafka.connection import client_config
from tests.runtime.live.test_live import QUICK, now
from tests.services import wait_for


def test_the_worker_stays_under_512_mb(deploy):
    count, filler = 1000, "x" * 600_000
    with deploy(QUICK.replace('window = "1s"', 'window = "1d"'), partitions=6) as live:
        live.create_inputs()
        producer = Producer(client_config(live.kafka) | {"compression.type": "zstd"})
        for number in range(count):
            record = now("recommendation", decision_id=number, model="m", model_version=1, features={"text": filler})
            producer.produce(live.kafka.topic("recommendations"), json.dumps(record), partition=number % 6)
            if number % 100 == 0:
                producer.flush()
        producer.flush()
        worker = live.start_worker()
        wait_for(lambda: worker.metric("provenance_decisions_total") == count, 240, "the backlog to be read")
        live.catch_up(240)
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1])
        assert peak_kb < 512_000
