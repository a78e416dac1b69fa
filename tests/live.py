"""Workers as real processes on real Kafka and Redis, with ways to feed them and read their ledger."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from sidecar.kafka import topics
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA, TopicReader
from sidecar.ledger.clock_reports import ledger_clock, read_reports
from sidecar.settings import parse_settings
from tests.services import Server, free_port, wait_for


class Worker(Server):
    def __init__(self, folder, config, environment, program=("-m", "sidecar")):
        self.port = free_port()
        env = os.environ | environment | {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{self.port}"}
        env["PYTHONPATH"] = str(Path(__file__).parents[1])
        command = [sys.executable, *program, "run", "--config", str(config)]
        super().__init__(folder, command, lambda: self.get("/healthz")[0] == 200, env)

    def get(self, route):
        """The status and text of a GET, or status 0 when nothing answers."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{route}", timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = [s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Deployment:
    """A context manager that ends its workers. `settings_text` holds the paths; connections come from here."""

    def __init__(self, folder, settings_text, bootstrap, redis_url, prefix, partitions=2, environment=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "SIDECAR_KAFKA__BOOTSTRAP": bootstrap,
            "SIDECAR_KAFKA__PREFIX": prefix,
            "SIDECAR_KAFKA__PARTITIONS": str(partitions),
            "SIDECAR_KAFKA__SESSION_TIMEOUT_S": "6",
            "SIDECAR_REDIS__URL": redis_url,
        } | (environment or {})
        self.config = self.folder / "sidecar.toml"
        self.configure(settings_text)
        self.kafka = self.settings.kafka
        self.admin = topics.connect(self.kafka)
        config = {"enable.idempotence": True, "linger.ms": 20, "message.max.bytes": 4 << 20, "logger": LIBRDKAFKA}
        self.producer = Producer(client_config(self.kafka) | config)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        for worker in self.workers:
            worker.kill()
            if error and worker.log.exists():
                error.add_note(f"{worker.log} ends:\n{worker.log.read_text()[-3000:]}")

    def configure(self, settings_text):
        """Workers that start from now on get these settings."""
        self.config.write_text(settings_text)
        self.settings = parse_settings(settings_text, self.environment, self.config)

    def create_inputs(self, **partitions):
        """Create the native input topics, with these partition counts by name.

        They keep the time that `send` gives as `recorded`, until a worker starts and changes them to the broker's time.
        """
        history = {"retention.ms": "-1", "message.timestamp.type": "CreateTime"}
        wanted = [
            topics.Topic(t.name, partitions.get(t.name.rpartition(".")[2], t.partitions), t.config | history)
            for t in topics.input_topics(self.kafka)
        ]
        topics.ensure_topics(self.admin, self.kafka, wanted)

    def new_worker(self, program=("-m", "sidecar")):
        self.workers.append(Worker(self.folder / f"worker-{len(self.workers)}", self.config, self.environment, program))
        return self.workers[-1]

    def start_worker(self):
        return self.new_worker().start()

    def command(self, *words, **environment):
        """Run `sidecar` with these settings, until it exits."""
        env = os.environ | self.environment | {f"SIDECAR_{key}": value for key, value in environment.items()}
        command = [sys.executable, "-m", "sidecar", *words, "--config", str(self.config)]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=150)

    def run_until_exit(self, **environment):
        return self.command("run", HTTP__LISTEN=f"127.0.0.1:{free_port()}", **environment)

    def send(self, record, topic=None, recorded=None, **options):
        """Queue a record, bytes or a tombstone for a native topic, by its short name. Follow with `flush`."""
        value = json.dumps(record).encode() if isinstance(record, dict) else record
        if recorded:
            options["timestamp"] = round(recorded.timestamp() * 1000)
        name = self.kafka.topic(topic or topics.TOPIC_OF_TYPE[record["type"]])
        while True:
            try:
                return self.producer.produce(name, value, **options)
            except BufferError:
                self.producer.poll(0.1)

    def flush(self):
        assert self.producer.flush(120) == 0

    def clock(self):
        with TopicReader(self.kafka, self.admin) as reader:
            return ledger_clock(read_reports(reader, self.kafka))

    def catch_up(self, seconds=120, beyond=None):
        """Wait until the ledger is complete up to now, or to `beyond`. Return its clock."""
        self.flush()
        goal = beyond or datetime.now(UTC)

        def there():
            assert any(worker.running for worker in self.workers), "no worker is running"
            clocks = [w.metric("provenance_clock_timestamp_seconds") for w in self.workers if w.running]
            return max(clocks) > goal.timestamp() and (clock := self.clock()) and clock > goal and clock

        return wait_for(there, seconds, "the clock to catch up")

    def messages(self, stream):
        with TopicReader(self.kafka, self.admin) as reader:
            yield from reader.read(self.kafka.topic(stream))

    def records(self, stream):
        """The committed records of a ledger topic, with retractions as they are in a file."""
        for message in self.messages(stream):
            if message.value() is None:
                yield dict(
                    zip(("path", "decision_id", "target"), json.loads(message.key()), strict=True), retracted=True
                )
            else:
                yield json.loads(message.value())

    def histories(self):
        found = defaultdict(list)
        for label in self.records("labels"):
            found[label["path"], label["decision_id"], label["target"]].append(label)
        return found

    def labels(self):
        """The last revision of each label, by (path, decision_id, target)."""
        return {key: history[-1] for key, history in self.histories().items()}
