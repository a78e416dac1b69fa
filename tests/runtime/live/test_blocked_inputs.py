"""One input that cannot be read holds the clock, is named, and stops no other."""

import json
import uuid

from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourcePatternType,
)
from confluent_kafka.admin import ResourceType as Resource

from sidecar.kafka.connection import client_config
from tests.live import Deployment
from tests.runtime.live.test_live import QUICK, now
from tests.services import Kafka, wait_for

WITH_INPUT = QUICK.replace('window = "1s"', 'window = "1d"') + '[inputs.theirs]\ntopic = "%s"\n'


def others_go_on(live, worker, count):
    before, batch = worker.metric("provenance_decisions_total"), uuid.uuid4().hex
    for number in range(count):
        live.send(now("decision", decision_id=f"{batch}-{number}", selected="a"), partition=0)
    live.flush()
    wait_for(lambda: worker.metric("provenance_decisions_total") == before + count, 120, "other inputs to be read")
    assert ("p", f"{batch}-{count - 1}", "t") in live.labels()


def is_named(live, worker, topic, saying):
    """The probe may name a passing trouble instead at any time, so each answer is asked for only until it fits."""

    def text_with_it(read):
        return wait_for(lambda: saying in (text := read()) and text, 60, f"{saying!r} to be said")

    texts = text_with_it(lambda: worker.get("/readyz")[1]), text_with_it(lambda: live.command("status").stdout)
    return all(f"topic {topic}" in text for text in (*texts, worker.log.read_text()))


def test_an_open_transaction(deploy, prefix):
    topic = f"{prefix}-theirs"
    with deploy(WITH_INPUT % topic, partitions=1) as live:
        live.admin.create_topics([NewTopic(topic, 1)])[topic].result()
        worker = live.start_worker()
        live.catch_up()
        producer = Producer(client_config(live.kafka) | {"transactional.id": topic, "transaction.timeout.ms": 300_000})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, json.dumps(now("decision", decision_id="held", selected="a")))
        producer.flush()
        others_go_on(live, worker, 25_000)  # More than an input may be ahead of a clock that is catching up.
        assert is_named(live, worker, topic, "left a transaction open")
        wait_for(lambda: worker.get("/readyz")[0] == 200, 60, "the probe to pass with the transaction still open")
        producer.commit_transaction(60)
        live.catch_up()
        assert worker.metric("provenance_decisions_total") == 25_001


def test_a_lost_permission_even_across_a_restart(tmp_path, redis_server, prefix):
    authorizer = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with (
        Kafka(tmp_path / "kafka", authorizer) as broker,
        Deployment(tmp_path, WITH_INPUT % "theirs", broker.bootstrap, redis_server.url, prefix, 1) as live,
    ):

        def grant(operation, kind):
            """Return what undoes it."""
            acl = (Resource.TOPIC, "theirs", ResourcePatternType.LITERAL, "User:*", "*", operation, kind)
            next(iter(live.admin.create_acls([AclBinding(*acl)]).values())).result()
            return lambda: next(iter(live.admin.delete_acls([AclBindingFilter(*acl)]).values())).result()

        live.admin.create_topics([NewTopic("theirs", 1)])["theirs"].result()
        worker = live.start_worker()
        live.catch_up()
        grant(AclOperation.ALL, AclPermissionType.ALLOW)
        allow_reading = grant(AclOperation.READ, AclPermissionType.DENY)
        wait_for(lambda: "grant the sidecar Read" in worker.get("/readyz")[1], 60, "the denial to be felt")
        live.producer.produce("theirs", json.dumps(now("decision", decision_id="held", selected="a")))
        others_go_on(live, worker, 10)
        assert is_named(live, worker, "theirs", "grant the sidecar Read") and worker.get("/readyz")[0] == 503

        allow_describing = grant(AclOperation.DESCRIBE, AclPermissionType.DENY)
        assert worker.stop() == 0
        worker = live.start_worker()
        others_go_on(live, worker, 11)
        assert is_named(live, worker, "theirs", "does not exist or may not be read")

        allow_describing()
        allow_reading()
        live.catch_up()
        assert ("p", "held", "t") in live.labels()


def test_an_input_that_becomes_compacted_under_a_running_worker(deploy):
    with deploy(QUICK, partitions=1) as live:
        worker, topic = live.start_worker(), live.kafka.topic("outcomes")

        def clean_up_by(policy):
            entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
            resource = ConfigResource("topic", topic, incremental_configs=[entry])
            live.admin.incremental_alter_configs([resource])[resource].result()

        clean_up_by("compact")
        assert is_named(live, worker, topic, "which is compacted")
        clean_up_by("delete")
        live.catch_up()


def test_a_partition_that_commits_nothing_is_not_ready(deploy, tmp_path):
    (tmp_path / "idle.py").write_text(
        "import os\n"
        "from sidecar.cli import main\n"
        "from sidecar.runtime.live import runner, task\n"
        "def commit(*args, commit=task.PartitionTask._commit):\n"
        f"    os.path.exists({str(tmp_path / 'idle')!r}) or commit(*args)\n"
        "task.PartitionTask._commit, runner._NO_COMMIT_S = commit, 3\n"
        "main()\n"
    )
    with deploy(QUICK, partitions=1) as live:
        worker = live.new_worker([str(tmp_path / "idle.py")]).start()
        live.catch_up()
        (tmp_path / "idle").touch()
        wait_for(lambda: "partition 0: nothing has been committed" in worker.get("/readyz")[1], 30, "the probe to fail")
        (tmp_path / "idle").unlink()
        wait_for(lambda: worker.get("/readyz")[0] == 200, 30, "the probe to pass")
