"""Apache Kafka as one KRaft node, run from the jars that `pom.xml` names."""

import base64
import hashlib
import logging
import subprocess
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.services.cache import cached
from tests.services.process import Server, free_port, program

_POM = Path(__file__).with_name("pom.xml")

QUICK_START = ("-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")

_DEFAULTS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.retention.ms": -1,  # Tests write records with timestamps from years ago.
    "log.cleaner.dedupe.buffer.size": 8 << 20,  # The default would take a quarter of the heap.
    "log.index.size.max.bytes": 1 << 20,
    # A killed broker can register again only when its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}

# Being refused is expected while the broker starts, and librdkafka would print each refusal.
_SILENT = logging.Logger("kafka-probe")
_SILENT.addHandler(logging.NullHandler())


def kafka_classpath() -> str:
    """Return the Java class path of the broker and its tools, downloading them on first use."""
    return classpath("kafka", _POM)


def classpath(name: str, pom: Path) -> str:
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    return str(cached(f"{name}-{digest}", lambda folder: _download(pom, folder)) / "*")


def _download(pom: Path, folder: Path) -> None:
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    _run([program("mvn"), "--batch-mode", "--quiet", "--file", str(pom), goal, f"-DoutputDirectory={folder}"])


def compile_plugin(source: Path, folder: Path) -> Path:
    """Compile a class for `Kafka(plugins=...)`. Debian's Java runtime has the compiler's module, but no `javac`."""
    javac = [program("java"), *QUICK_START, "--module", "jdk.compiler/com.sun.tools.javac.Main"]
    jars = ":".join(map(str, Path(kafka_classpath()).parent.glob("kafka-clients-*.jar")))
    _run([*javac, "-cp", jars, "-d", str(folder), str(source)])
    return folder


def _run(command: list[str]) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}")


def broker_answers(bootstrap: str) -> bool:
    """Say whether a broker at `bootstrap` has joined its cluster and serves metadata."""
    client = AdminClient({"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 200}, logger=_SILENT)
    try:
        return bool(client.list_topics(timeout=1).brokers)
    except KafkaException:
        return False


class Kafka(Server):
    """A broker that restarts on the same port and data.

    `properties` override the defaults, and may be changed between starts. Whoever overrides
    `listeners` keeps a plaintext one on `port` and the controller's on `controller_port`, or says when it is `ready`.
    `plugins` is a folder of classes to add to the broker's own.
    """

    def __init__(
        self,
        folder: Path | str,
        properties: Mapping[str, object] | None = None,
        java_options: Sequence[str] = QUICK_START,
        ready: Callable[[], object] | None = None,
        plugins: Path | None = None,
    ) -> None:
        folder = Path(folder).resolve()
        self.port = free_port()
        self.controller_port = free_port()
        self.bootstrap = f"127.0.0.1:{self.port}"
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.properties: dict[str, object] = {
            **_DEFAULTS,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://127.0.0.1:{self.controller_port}",
            "controller.quorum.voters": f"1@127.0.0.1:{self.controller_port}",
            "log.dirs": folder / "data",
            **(properties or {}),
        }
        self._file = folder / "server.properties"
        self._java = [
            program("java"),
            *java_options,
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-cp",
            kafka_classpath() + (f":{plugins}" if plugins else ""),
        ]
        ready = ready or (lambda: broker_answers(self.bootstrap))
        super().__init__(folder, [*self._java, "kafka.Kafka", str(self._file)], ready)

    def start(self, *, detach: bool = False) -> Self:
        self._file.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        if not Path(str(self.properties["log.dirs"]), "meta.properties").exists():
            options = [f"--cluster-id={self.cluster_id}", "-c", str(self._file)]
            _run([*self._java, "kafka.tools.StorageTool", "format", *options])
        return super().start(detach=detach)
