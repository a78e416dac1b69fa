"""Each pod's sidecar container, run as a process with its own arguments, environment, volumes and probes."""

import urllib.error

import psutil
import pytest
import redis
import trustme
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization

from tests.deploy.cluster import objects
from tests.deploy.containers import Container, Network
from tests.deploy.files import entrypoint
from tests.deploy.worker import decisions_counted, post_decision
from tests.services import Kafka, Redis, free_port, wait_for
from tests.services.web import answers

AUTHORITY = trustme.CA()
SECRET = {
    "http-token": "a-token-for-producers",
    "redis-password": "redis-secret",
    "kafka-password": "kafka-secret",
    "kafka-ca.crt": AUTHORITY.cert_pem.bytes().decode(),
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A broker with a second listener, at `.secure_port`, that wants TLS and SCRAM."""
    server = Kafka(tmp_path_factory.mktemp("kafka"))
    server.secure_port = free_port()
    certificate = AUTHORITY.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (server.folder / "broker.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    server.properties["listeners"] += f",SECURE://127.0.0.1:{server.secure_port}"
    server.properties["listener.security.protocol.map"] += ",SECURE:SASL_SSL"
    server.properties |= {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": server.folder / "broker.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    with server:
        admin = AdminClient({"bootstrap.servers": server.bootstrap})
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("provenance-sidecar", scram, SECRET["kafka-password"].encode())
        admin.alter_user_scram_credentials([user])["provenance-sidecar"].result(30)
        yield server


class Pod:
    """The first container of a kustomization's Deployment or StatefulSet, as the kubelet would set it up."""

    def __init__(self, kustomization, folder, network, secret, kind="Deployment"):
        pod = objects(kustomization, kind)[0]["spec"]["template"]["spec"]
        maps = {item["metadata"]["name"]: item["data"] for item in objects(kustomization, "ConfigMap")}
        self.spec = [*pod.get("initContainers", []), *pod["containers"]][0]

        self.environment = {}
        for source in self.spec.get("envFrom", []):
            self.environment |= maps[source["configMapRef"]["name"]]
        for variable in self.spec["env"]:
            if "value" in variable:
                self.environment[variable["name"]] = variable["value"]
            elif (reference := variable["valueFrom"]["secretKeyRef"])["key"] in secret or not reference.get("optional"):
                self.environment[variable["name"]] = secret[reference["key"]]

        files = {}
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        claimed = [mount["mountPath"] for mount in self.spec["volumeMounts"] if mount["name"] not in volumes]
        for mount in self.spec["volumeMounts"]:
            volume = volumes.get(mount["name"], {})
            content = maps[volume["configMap"]["name"]] if "configMap" in volume else {}
            content = content | {i["path"]: secret[i["key"]] for i in volume.get("secret", {}).get("items", [])}
            files |= {f"{mount['mountPath']}/{name}": text for name, text in content.items()}
        self.container = Container(folder, network, files, claimed)

    def passes(self, probe):
        if "exec" in probe:
            return self.container.probe(probe["exec"]["command"])
        (port,) = (port["containerPort"] for port in self.spec["ports"] if port["name"] == probe["httpGet"]["port"])
        return answers(self.container.network.url(port) + probe["httpGet"]["path"])

    def server(self, **overrides):
        probes = [probe for name, probe in self.spec.items() if name.endswith("Probe")]
        command = [*self.spec.get("command", entrypoint()), *self.spec["args"]]
        return self.container.server(command, self.environment | overrides, lambda: all(map(self.passes, probes)))


def test_the_production_worker_logs_in_everywhere_and_wants_its_token(broker, prefix, tmp_path):
    network = Network({9093: broker.secure_port})
    with Pod("overlays/production", tmp_path / "kvrocks", network, SECRET, "StatefulSet").server() as kvrocks:
        with pytest.raises(redis.RedisError, match=r"(?i)auth"):
            redis.Redis.from_url(f"redis://127.0.0.1:{network.ports[6666]}").ping()
        assert SECRET["redis-password"] not in " ".join(psutil.Process(kvrocks.pid).cmdline())
        pod = Pod("overlays/production", tmp_path, network, SECRET)
        with pod.server(SIDECAR_KAFKA__PREFIX=prefix, SIDECAR_KAFKA__REPLICATION="1") as worker:
            with pytest.raises(urllib.error.HTTPError, match="401"):
                post_decision(network.url(9464))
            post_decision(network.url(9464), SECRET["http-token"])
            assert decisions_counted(network.url(9464)) == 1
            assert worker.stop() == 0
        client = redis.Redis("127.0.0.1", network.ports[6666], password=SECRET["redis-password"])
        assert client.config_get("compact-cron") == {"compact-cron": "0 3 * * *"}
        assert kvrocks.stop() == 0
    assert not [name for name, value in SECRET.items() if value in worker.log.read_text() + kvrocks.log.read_text()]


def test_a_record_posted_in_the_serving_pod_reaches_the_dev_worker(broker, redis_server, prefix, tmp_path):
    cluster, serving = (Network({9092: broker.port, 6379: redis_server.port}) for _ in range(2))
    worker = Pod("overlays/dev", tmp_path / "worker", cluster, {"http-token": SECRET["http-token"]})
    capture = Pod("serving", tmp_path / "capture", serving, {})
    with worker.server(SIDECAR_KAFKA__PREFIX=prefix), capture.server(SIDECAR_KAFKA__PREFIX=prefix) as sidecar:
        post_decision(serving.url(9464))
        assert sidecar.stop() == 0
        assert decisions_counted(cluster.url(9464)) == 1


def test_a_worker_that_cannot_join_stays_in_the_service_and_stores_posts(broker, prefix, tmp_path):
    with Redis(tmp_path / "redis") as store:
        network = Network({9092: broker.port, 6379: store.port})
        pod, url = Pod("overlays/dev", tmp_path, network, {"http-token": SECRET["http-token"]}), network.url(9464)
        with pod.server(SIDECAR_KAFKA__PREFIX=prefix, SIDECAR_KAFKA__PARTITIONS="1"):
            wait_for(lambda: answers(f"{url}/readyz"), 60, "the worker to be ready")
            store.stop()
            post_decision(url, SECRET["http-token"])
            wait_for(lambda: not answers(f"{url}/readyz"), 60, "the worker to report the outage")
            assert pod.passes(pod.spec["readinessProbe"]) and pod.passes(pod.spec["livenessProbe"])
            assert answers(f"{url}/metrics")
            post_decision(url, SECRET["http-token"])
            store.start()
            assert decisions_counted(url) == 1


def test_a_worker_that_is_cut_off_from_kafka_leaves_the_service(broker, redis_server, prefix, tmp_path):
    network = Network({9092: broker.port, 6379: redis_server.port})
    pod = Pod("overlays/dev", tmp_path, network, {"http-token": SECRET["http-token"]})
    with pod.server(SIDECAR_KAFKA__PREFIX=prefix, SIDECAR_KAFKA__PARTITIONS="1"):
        psutil.Process(broker.pid).suspend()
        try:
            wait_for(lambda: not pod.passes(pod.spec["readinessProbe"]), 60, "the readiness probe to fail")
            assert pod.passes(pod.spec["livenessProbe"])
        finally:
            psutil.Process(broker.pid).resume()


def test_the_serving_pod_starts_while_kafka_is_down(tmp_path):
    """The model server waits for this container's startup probe."""
    with Pod("serving", tmp_path, Network(), {}).server() as sidecar:
        assert sidecar.stop() == 0
