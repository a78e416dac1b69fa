"""Several Kafka nodes, each a broker and a controller, replicated as in production."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from tests.services.kafka import Kafka


class KafkaCluster:
    """A context manager. Every broker has a replica of every topic, and a write needs most of them."""

    def __init__(self, folder: Path, size: int, properties: Mapping[str, object] | None = None) -> None:
        self.brokers = {node: Kafka(folder / f"node-{node}") for node in range(1, size + 1)}
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers.values())
        voters = ",".join(f"{node}@127.0.0.1:{broker.controller_port}" for node, broker in self.brokers.items())
        for node, broker in self.brokers.items():
            broker.cluster_id = self.brokers[1].cluster_id
            broker.properties |= {
                "node.id": node,
                "controller.quorum.voters": voters,
                "default.replication.factor": size,
                "offsets.topic.replication.factor": size,
                "transaction.state.log.replication.factor": size,
                "min.insync.replicas": size // 2 + 1,
                "transaction.state.log.min.isr": size // 2 + 1,
                **(properties or {}),
            }

    def start(self) -> None:
        self._on_all(Kafka.start)

    def stop(self) -> None:
        self._on_all(Kafka.stop)

    def kill(self) -> None:
        self._on_all(Kafka.kill)

    def _on_all(self, action: Callable[[Kafka], object]) -> None:
        """All at once, since no node is ready until most are."""
        with ThreadPoolExecutor(len(self.brokers)) as pool:
            list(pool.map(action, self.brokers.values()))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
