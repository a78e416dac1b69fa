"""Writes captured.jsonl again from a real PostgreSQL and Debezium: `python -m tests.intake.debezium.capture`."""

import json
import tempfile
from pathlib import Path

from confluent_kafka import Consumer

from tests.intake.debezium.shop import FLATTEN, TABLE, streaming
from tests.services import Kafka, wait_for

FILE = Path(__file__).with_name("captured.jsonl")
SETUP = f"""{TABLE}
CREATE TABLE keys_only (LIKE disputes INCLUDING ALL, note text);
ALTER TABLE keys_only ALTER note SET STORAGE EXTERNAL;
CREATE TABLE types (id int, part text, day date, local_ms timestamp(3), zoned timestamptz, endless timestamp,
    unix bigint, fixed numeric(10, 2), free numeric, PRIMARY KEY (id, part));
CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);
INSERT INTO disputes VALUES (1, 9041, 'lost', 12.50, '2026-07-04 10:30');
"""
CHANGES = """
UPDATE disputes SET amount = 20;
UPDATE disputes SET amount = 12.50;
UPDATE disputes SET status = 'won';
UPDATE disputes SET status = 'lost';
UPDATE disputes SET txn = 9042;
UPDATE disputes SET id = 2;
UPDATE disputes SET amount = NULL;
DELETE FROM disputes;
INSERT INTO keys_only VALUES (1, 9041, 'lost', 12.50, '2026-07-04 10:30', repeat('x', 2500));
UPDATE keys_only SET status = 'won';
DELETE FROM keys_only;
TRUNCATE keys_only;
INSERT INTO types VALUES (1, 'a:b', '2026-07-04', '2026-07-04 10:30:00.125', '2026-07-04 10:30+02', 'infinity',
    1783161000, -0.05, 1234.567);
INSERT INTO signals VALUES ('again', 'execute-snapshot', '{"data-collections": ["public.types"]}');
"""
_NO_SCHEMA = {"value.converter.schemas.enable": "false", "key.converter.schemas.enable": "false"}
_NO_SCHEMA |= {"key.converter": "org.apache.kafka.connect.json.JsonConverter"}
CONNECTORS = {
    "whole": {
        "table.include.list": "public.(disputes|keys_only|types)",
        "signal.data.collection": "public.signals",
        "provide.transaction.metadata": "true",
        "heartbeat.interval.ms": "1000",
    },
    "flat": FLATTEN | _NO_SCHEMA,
    "bare": {key: FLATTEN[key] for key in ("transforms", "transforms.flatten.type")} | _NO_SCHEMA,
}
COUNTS = {
    "whole.public.disputes": 12,
    "whole.public.keys_only": 5,
    "whole.public.types": 2,
    "whole.transaction": 2,
    "__debezium-heartbeat.whole": 1,
    "flat.public.disputes": 10,
    "bare.public.disputes": 10,
}
"""How many messages to keep of each topic."""


def main():
    found = {topic: [] for topic in COUNTS}
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder, "kafka")) as kafka,
        streaming(Path(folder), kafka.bootstrap, SETUP, CONNECTORS) as database,
    ):
        database.sql(CHANGES)
        config = {"group.id": "capture", "auto.offset.reset": "earliest", "topic.metadata.refresh.interval.ms": 500}
        consumer = Consumer({"bootstrap.servers": kafka.bootstrap} | config)
        consumer.subscribe(list(COUNTS))

        def has_all():
            for message in consumer.consume(100, 0.5):
                if not message.error():
                    found[message.topic()].append(
                        [json.loads(part or "null") for part in (message.key(), message.value())]
                    )
            return all(len(found[topic]) >= count for topic, count in COUNTS.items())

        wait_for(has_all, 60, "every message")
        consumer.close()
    lines = [{"topic": t, "key": key, "value": value} for t in COUNTS for key, value in found[t][: COUNTS[t]]]
    FILE.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


if __name__ == "__main__":
    main()
