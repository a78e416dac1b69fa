"""SASL/SCRAM over TLS through both Kafka clients, and Redis with TLS and a password, or as a cluster."""

import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
import redis
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from tests.live import Deployment
from tests.runtime.live.test_live import QUICK, now, run_once
from tests.services import Kafka, Redis, free_port, wait_for
from tests.services.certificates import write_certificates

KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-s3cret-7391", "redis-s3cret-5512"
STRICT_TLS = """
import ssl
from sidecar.cli import main

def as_from_python_3_13(*args, create=ssl.create_default_context, **options):
    context = create(*args, **options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context

ssl.create_default_context = as_from_python_3_13
main()
"""


def secure_kafka(folder, port):
    broker = Kafka(folder / "kafka")
    broker.properties |= {
        "listeners": f"{broker.properties['listeners']},SASL_SSL://127.0.0.1:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
    }
    return broker


@pytest.mark.server
def test_secrets_open_both_services_and_reach_neither_log_nor_ledger(tmp_path, prefix):
    folder, kafka_port, redis_port = write_certificates(tmp_path), free_port(), free_port()
    tls = ["--tls-cert-file", folder / "cert.pem", "--tls-key-file", folder / "key.pem", "--tls-auth-clients", "no"]
    redis_args = [*map(str, tls), "--tls-port", str(redis_port), "--requirepass", REDIS_PASSWORD]
    (folder / "password").write_text(KAFKA_PASSWORD + "\n")
    environment = {
        "SIDECAR_KAFKA__SECURITY_PROTOCOL": "SASL_SSL",
        "SIDECAR_KAFKA__USERNAME": "sidecar",
        "SIDECAR_KAFKA__PASSWORD_FILE": str(folder / "password"),
        "SIDECAR_KAFKA__CA_FILE": str(folder / "ca.pem"),
        "SIDECAR_REDIS__PASSWORD": REDIS_PASSWORD,
        "SIDECAR_REDIS__CA_FILE": str(folder / "ca.pem"),
    }
    with secure_kafka(folder, kafka_port) as broker, Redis(folder / "redis", redis_args):
        admin, info = (
            AdminClient({"bootstrap.servers": broker.bootstrap}),
            ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096),
        )
        user = UserScramCredentialUpsertion("sidecar", info, KAFKA_PASSWORD.encode())
        admin.alter_user_scram_credentials([user])["sidecar"].result()
        addresses = f"127.0.0.1:{kafka_port}", f"rediss://127.0.0.1:{redis_port}"
        with Deployment(folder, QUICK, *addresses, prefix, environment=environment) as live:
            worker = live.new_worker(("-c", STRICT_TLS)).start()
            live.send(now("decision", decision_id="d", selected="a"))
            live.catch_up()
            assert list(live.labels()) == [("p", "d", "t")]
            assert worker.stop() == 0
            written = worker.log.read_bytes() + b"".join(
                m.value() for t in ("labels", "meta") for m in live.messages(t)
            )
            assert b"s3cret" not in written

            (folder / "password").write_text("wrong-s3cret")
            done = run_once(live.config, **{k.removeprefix("SIDECAR_"): v for k, v in live.environment.items()})
            assert done.returncode == 2 and "authentication" in done.stderr.lower() and "s3cret" not in done.stderr


def test_state_spreads_over_a_redis_cluster_and_a_lost_node_is_restored(tmp_path, kafka, prefix):
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                Redis(tmp_path / name, ["--cluster-enabled", "yes", "--cluster-port", str(free_port())])
            )
            for name in "abc"
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        subprocess.run(
            ["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True
        )
        clients = [redis.Redis.from_url(node.url, protocol=2) for node in nodes]
        wait_for(lambda: all(c.cluster("info")["cluster_state"] == "ok" for c in clients), 60, "the cluster")
        text = QUICK.replace('window = "1s"', 'window = "1d"')
        live = stack.enter_context(Deployment(tmp_path, text, kafka.bootstrap, nodes[0].url, prefix, partitions=12))
        worker = live.start_worker()
        for number in range(60):
            live.send(now("decision", decision_id=number, case_id=f"c{number}", selected="a"))
        live.catch_up()
        assert sum(client.dbsize() > 0 for client in clients) >= 2

        max(clients, key=lambda client: client.dbsize()).flushall()
        for number in range(60):
            live.send(now("outcome", case_id=f"c{number}", target="t", source="s", value=number))
        live.catch_up(beyond=datetime.now(UTC))
        live.catch_up()
        labels = live.labels()
        assert [labels["p", str(number), "t"]["readings"][0]["value"] for number in range(60)] == list(range(60))
        assert worker.metric("provenance_restores_total") > 0
