"""Puts a folder's ledger on topics, as workers would have."""

import json
import zlib
from datetime import datetime

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from sidecar.kafka import topics
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA
from sidecar.ledger.clock_reports import ClockReport
from sidecar.ledger.codec import LedgerCodec
from sidecar.ledger.topics import TopicLedger
from sidecar.rules.ledger import STREAMS, to_json
from tests.evidence.desk import day
from tests.services import wait_for


class Published:
    def __init__(self, desk, kafka, prefix, more=""):
        self.desk, self.sent = desk, dict.fromkeys(STREAMS, 0)
        paths = desk.config.read_text().partition("[kafka]")[0]
        desk.configure(
            f'{paths}\n[kafka]\nbootstrap = "{kafka.bootstrap}"\nprefix = "{prefix}"\npartitions = 2\n{more}'
        )
        self.kafka = desk.settings.kafka
        self.admin = topics.connect(self.kafka)
        names = (*STREAMS, "clock", "changelog")
        wanted = [t for t in topics.own_topics(self.kafka) if t.name.rpartition(".")[2] in names]
        topics.ensure_topics(self.admin, self.kafka, wanted)
        self.producer = Producer(client_config(self.kafka) | {"logger": LIBRDKAFKA, "enable.idempotence": True})

    def advance(self, until, unrevised=0, *, backdated=False):
        """Replay the desk up to this day, and send what is new. With `backdated`, as if each was written on its day."""
        self.desk.replay(until, purge=False)
        codec = LedgerCodec(self.desk.settings)
        for stream in STREAMS:
            lines = (self.desk.ledger / f"{stream}.jsonl").read_bytes().splitlines()
            for line in lines[self.sent[stream] :]:
                record = json.loads(line)
                key = to_json(record.get("quarantine_id") or [record.get(n) for n in ("path", "decision_id", "target")])
                value = None if record.get("retracted") else codec.encode(stream, line)
                partition = 0 if stream == "journal" else zlib.crc32(key) % 2
                recorded = backdated and record.get("recorded_time")
                written = int(datetime.fromisoformat(recorded).timestamp() * 1000) if recorded else 0
                self.producer.produce(self.kafka.topic(stream), value, key, partition, timestamp=written)
            self.sent[stream] = len(lines)
        assert self.producer.flush(60) == 0
        for partition in range(2):
            report = ClockReport(partition, 2, day(until), day(until), "", [], 0, 0, unrevised)
            self.producer.produce(self.kafka.topic("clock"), to_json(report), str(partition))
        assert self.producer.flush(60) == 0
        return self

    def lose(self, stream):
        """Delete all that the topic holds now."""
        partitions = range(1 if stream == "journal" else 2)
        everything = [TopicPartition(self.kafka.topic(stream), partition, -1) for partition in partitions]
        for deleted in self.admin.delete_records(everything).values():
            deleted.result()

    def retain(self, stream, days):
        limit = ConfigEntry("retention.ms", str(days * 86_400_000), incremental_operation=AlterConfigOpType.SET)
        self.admin.incremental_alter_configs(
            [ConfigResource("topic", self.kafka.topic(stream), incremental_configs=[limit])]
        )
        wait_for(TopicLedger(self.desk.settings).topic(stream).has_retention, 30, "the retention")


def busy(desk):
    """Values, a stray that heals, a retraction on day 20, and erasures on day 35."""
    for name in range(12):
        desk.decide(name, at=name / 2, region="north", case_id=f"case-{name // 2}")
        desk.recommend(name, "v1", name / 2, score=name / 12, features={"words": name % 2, "topic": "billing"})
        desk.outcome(name, name % 2, at=name / 2 + 1, event_id="first")
    desk.outcome("late", 1)
    desk.decide("late", recorded_time=day(3).isoformat())
    desk.outcome(0, None, at=20, corrects="first")
    desk.send("erasure", 35, case_id="case-1")
    desk.send("erasure", 35, decision_id="late")
    return desk
