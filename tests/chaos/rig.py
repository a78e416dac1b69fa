"""The servers and workers under test, and ways to see what they have felt."""

import json
import random
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA, fetch_offsets
from tests.chaos.acknowledgements import Acknowledgements
from tests.chaos.faults import PATIENCE_S
from tests.live import Deployment
from tests.services import Redis, wait_for
from tests.services.kafka_cluster import KafkaCluster
from tests.services.redis import Kvrocks

_BROKER = {"log.cleaner.backoff.ms": 2000, "leader.imbalance.check.interval.seconds": 10}


class Rig(ExitStack):
    partitions = 4

    def __init__(self, folder, settings_text, seed, unit, brokers, store):
        super().__init__()
        self.random, self.unit = random.Random(seed), unit
        self._folder, self._settings_text, self._brokers = folder, settings_text, brokers
        self._store = store
        self.acknowledged = Acknowledgements()

    def start(self):
        self.kafka = self.enter_context(KafkaCluster(self._folder / "kafka", self._brokers, _BROKER))
        # A link stands for a DNS name: when it moves, connections that are open stay with the old server.
        self._redis_link = Path(self.enter_context(TemporaryDirectory()), "redis")
        self.direct_workers_to(self.new_redis())
        redis_url = f"unix://{self._redis_link}"
        self.deployment = self.enter_context(
            Deployment(self._folder, self._settings_text, self.kafka.bootstrap, redis_url, "chaos", self.partitions)
        )
        self.deployment.create_inputs(recommendations=2, decisions=3, actions=1, outcomes=3)
        self.digests = [self.deployment.settings.rulebook().paths["desk"].digest]

    def new_redis(self):
        folder = self._folder / f"redis-{uuid.uuid4().hex[:8]}"
        socket = ["--unixsocket", "socket"]
        if self._store == "kvrocks":
            return self.enter_context(Kvrocks(folder, socket))
        return self.enter_context(Redis(folder, [*socket, "--repl-diskless-sync-delay", "0"]))

    def direct_workers_to(self, server):
        self.redis, moved = server, self._redis_link.with_name("moved")
        moved.symlink_to(server.folder / "socket")
        moved.replace(self._redis_link)

    def state_keys(self):
        """The key of each partition's hash."""
        keys = list(redis.Redis.from_url(self.redis.url).scan_iter("chaos:*", count=1000))
        assert len(keys) == self.partitions, keys
        return keys

    def replicas(self):
        """The metadata of every partition, Kafka's own included, or nothing while the cluster does not answer."""
        try:
            topics = self.deployment.admin.list_topics(timeout=5).topics
        except KafkaException:
            return []
        return [partition for topic in topics.values() for partition in topic.partitions.values()]

    def await_replicas(self):
        def in_sync():
            return {len(partition.isrs) for partition in self.replicas()} == {self._brokers}

        wait_for(in_sync, PATIENCE_S, "every replica to be in sync")

    @property
    def running(self):
        return [worker for worker in self.deployment.workers if worker.running]

    def add_worker(self):
        return self.deployment.new_worker(("-m", "tests.chaos.worker")).start()

    def busy_worker(self):
        return self.random.choice([worker for worker in self.running if self.owned_by([worker])])

    def terminate(self, worker):
        assert worker.stop() == 0, "SIGTERM must end a worker with status 0"
        return f"process {worker.pid} exited 0 on SIGTERM"

    def owned_by(self, workers):
        return sum(worker.metric("provenance_partitions_owned") for worker in workers)

    def clock(self):
        """The slowest partition's, in seconds."""
        owners = [worker for worker in self.running if self.owned_by([worker])]
        return min([worker.metric("provenance_clock_timestamp_seconds") for worker in owners], default=0)

    def await_progress(self, what):
        """Wait until the ledger of every partition is complete up to a time that has not yet come."""
        goal = time.time() + 2
        workers = self.running

        def there():
            assert self.running == workers, "a worker has exited by itself"
            return self.owned_by(workers) == self.partitions and self.clock() > goal

        try:
            wait_for(there, PATIENCE_S, what)
        except TimeoutError as error:
            error.add_note(f"/readyz says {[worker.get('/readyz') for worker in workers]}")
            raise

    def recover(self):
        """Wait until every partition has exactly one owner. The next fault may come while they are still behind."""

        def well():
            assert len(self.running) >= 2, "a worker has exited by itself"
            owned = [self.owned_by([worker]) for worker in self.running]
            return (
                sum(owned) == self.partitions and all(owned) and all(w.get("/readyz")[0] == 200 for w in self.running)
            )

        wait_for(well, PATIENCE_S, "the workers to recover")

    def log_marks(self):
        return {worker: worker.log.stat().st_size for worker in self.running}

    def _logged(self, marks, workers):
        for worker in workers or self.running:
            for line in worker.log.read_bytes()[marks.get(worker, 0) :].split(b"\n")[:-1]:
                if line.startswith(b"{"):
                    yield json.loads(line)

    def await_restart(self, marks, workers=None, saying=""):
        def cause():
            return next((e["cause"] for e in self._logged(marks, workers) if saying in e.get("cause", "") != ""), None)

        return wait_for(cause, PATIENCE_S, f"a partition to start again, saying {saying!r}")

    def await_restore(self, marks):
        def restored():
            return max([entry.get("changes_restored", 0) for entry in self._logged(marks, None)], default=0)

        return f"a partition restored {wait_for(restored, PATIENCE_S, 'a restore')} changes"

    def configure_topic(self, name, config):
        entries = [ConfigEntry(k, str(v), incremental_operation=AlterConfigOpType.SET) for k, v in config.items()]
        resource = ConfigResource("topic", self.deployment.kafka.topic(name), incremental_configs=entries)
        self.deployment.admin.incremental_alter_configs([resource])[resource].result()

    def records_in(self, topic, partition):
        known = partition in self.deployment.admin.list_topics(topic, timeout=30).topics[topic].partitions
        return known and fetch_offsets(self.deployment.admin, [(topic, partition)])[topic, partition]

    def open_transaction(self, name, values):
        """Write `(options, value)` pairs to an input topic, and return the producer with its transaction open."""
        config = {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 600_000, "logger": LIBRDKAFKA}
        producer = Producer(client_config(self.deployment.kafka) | config)
        producer.init_transactions(120)
        producer.begin_transaction()
        for options, value in values:
            producer.produce(self.deployment.kafka.topic(name), value, **(options or {}))
        assert producer.flush(120) == 0
        return producer
