"""A broker that restricts its users: the ACLs that the manual lists, and the limits of managed services."""

import json
import logging
import re
from pathlib import Path

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from sidecar.client import Client
from sidecar.errors import SidecarError
from sidecar.kafka.findings import Level
from sidecar.kafka.reading import fetch_offsets
from sidecar.kafka.startup import compacted_inputs, prepare_topics
from sidecar.operate.check.live import check_live
from tests.kafka.test_topics import EVENTS, create, setting
from tests.live import Deployment
from tests.operate.commands import Commands
from tests.runtime.http.sidecars import ROOT, Sidecar
from tests.runtime.live.test_live import QUICK, now
from tests.services import Kafka, free_port, wait_for
from tests.services.kafka import compile_plugin

ROLES = ("worker", "producer", "reader", "operator")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Whoever connects to `.bootstrap` may do anything. The roles sign in at `.guarded`."""
    folder = tmp_path_factory.mktemp("restricted")
    plugins = compile_plugin(Path(__file__).parents[1] / "services/ServiceLimits.java", folder / "plugins")
    broker = Kafka(folder / "kafka", plugins=plugins)
    broker.guarded = f"127.0.0.1:{free_port()}"
    users = " ".join(f'user_{role}="password"' for role in ROLES)
    broker.properties |= {
        "listeners": f"{broker.properties['listeners']},SASL_PLAINTEXT://{broker.guarded}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "ServiceLimits",
        "alter.config.policy.class.name": "ServiceLimits",
        "log.retention.ms": 7 * 86_400_000,
    }
    with broker:
        broker.admin = AdminClient({"bootstrap.servers": broker.bootstrap, "log_level": 0})
        yield broker


def documented_acls(prefix):
    rows = re.findall(r"^\| (.+) \| (topic|group|transactional id) \| (.+) \| (.+) \|$", manual(), re.M)
    return [
        AclBinding(
            ResourceType[resource.upper().replace(" ", "_")],
            name.replace("provenance", prefix).removesuffix("*"),
            ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
            f"User:{role}",
            "*",
            AclOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for roles, resource, names, operations in rows
        for role in roles.split(", ")
        for name in re.findall(r"`(provenance\..*?)`", names) or [f"{prefix}-rows"]
        for operation in operations.split(", ")
    ]


def manual():
    return (ROOT / "docs/how-to/kafka.md").read_text()


def grant(broker, acls):
    for future in broker.admin.create_acls(acls).values():
        future.result()
    wait_for(lambda: set(acls) <= granted(broker), 30, "the ACLs to apply")


def revoke(broker, acl):
    fields = (acl.restype, acl.name, acl.resource_pattern_type, acl.principal, "*", acl.operation, acl.permission_type)
    for future in broker.admin.delete_acls([AclBindingFilter(*fields)]).values():
        future.result()
    wait_for(lambda: acl not in granted(broker), 30, "the ACL to go")


def granted(broker):
    anything = (ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY)
    return set(broker.admin.describe_acls(AclBindingFilter(*anything)).result())


def signed_in(role):
    values = {
        "SECURITY_PROTOCOL": "SASL_PLAINTEXT",
        "SASL_MECHANISM": "PLAIN",
        "USERNAME": role,
        "PASSWORD": "password",
    }
    return {f"SIDECAR_KAFKA__{key}": value for key, value in values.items()}


@pytest.fixture
def live(tmp_path, broker, redis_server, prefix):
    """A deployment with one mapped input, whose workers sign in as `worker`."""
    create(broker.admin, {f"{prefix}-rows": {}})
    text = QUICK + EVENTS.replace("TOPIC", f"{prefix}-rows")
    with Deployment(tmp_path, text, broker.guarded, redis_server.url, prefix, 2, signed_in("worker")) as deployment:
        yield deployment


def problems(live):
    return [one.text for _, found in check_live(live.settings) for one in found if one.level is Level.PROBLEM]


def test_each_role_does_its_work_on_exactly_the_documented_acls(live, broker, prefix, tmp_path):
    acls = documented_acls(prefix)
    grant(broker, acls)
    worker_role, reader, operator = (
        Commands(live.config, environment=live.environment | signed_in(role))
        for role in ("worker", "reader", "operator")
    )
    checked = worker_role.text("check", "--live")
    assert "the first worker will create 15 of the 15 topics" in checked and "clock is within" in checked
    assert "Kafka takes zstd" in checked
    wait_for(lambda: f"{prefix}.log-check" not in broker.admin.list_topics().topics, 30, "the scratch topic to go")
    assert [name for name in broker.admin.list_topics().topics if name.startswith(prefix)] == [f"{prefix}-rows"]

    worker = live.start_worker()
    with Sidecar(tmp_path / "capture", QUICK, "capture", **live.environment | signed_in("producer")) as capture:
        decisions = [now("decision", decision_id=name, selected="a") for name in ("d1", "d2")]
        assert capture.post(decisions).status == 200
    connection = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    connection |= {"sasl.username": "producer", "sasl.password": "password"}
    with Client("p", kafka=broker.guarded, prefix=prefix, kafka_config=connection, timeout=60) as client:
        client.outcome("d1", target="t", source="s", value=1)
    live.send(b"{}", "decisions")
    live.catch_up()
    assert reader.json("status")["open_decisions"] == 2
    assert {step["kind"] for step in reader.json("explain", "d1")["timeline"]} >= {"decision", "outcome"}
    assert reader.json("measure")
    assert reader.open_reasons() == {"invalid": 1}
    with pytest.raises(SidecarError):
        reader.invoke("erase", "--decision", "d2")
    assert "Erased." in operator.text("erase", "--decision", "d2")
    (history := tmp_path / "old.jsonl").write_text(json.dumps(decisions[0] | {"decision_id": "old", "event_time": 1e9}))
    assert operator.json("load", history)["accepted"] == 1
    assert "unchecked" not in worker_role.text("check", "--live")

    def log_start():
        return fetch_offsets(broker.admin, [(f"{prefix}.log", 1)], high=False)[f"{prefix}.log", 1]

    def send_through_the_log(version):
        """Partition 0 reads the policies, and passes them on to the other."""
        live.send(now("policy", policy_id="r", policy_version=version, definition={}))
        live.flush()

    send_through_the_log(1)
    wait_for(log_start, 60, "the log to be trimmed")
    assert [line for line in worker.log.read_text().splitlines() if "authoriz" in line.lower()] == []
    [delete] = [acl for acl in acls if acl.operation == AclOperation.DELETE]
    revoke(broker, delete)
    wait_for(lambda: worker.metric("provenance_log_trim_failing") == 1, 60, "the metric to rise")
    assert "allow Delete on the topic" in worker.log.read_text()
    assert problems(live) == [f"allow Delete on topic {prefix}.log"]
    stuck_at = log_start()
    send_through_the_log(2)
    grant(broker, [delete])
    wait_for(lambda: log_start() > stuck_at and not worker.metric("provenance_log_trim_failing"), 60, "trimming")


def test_the_live_check_names_every_missing_permission_at_once(live, broker, prefix):
    found = "\n".join(problems(live))
    for text in (
        f"kafka-topics --create --topic {prefix}.labels",
        f"topic {prefix}-rows does not exist, or is hidden",
        f"allow Read on group {prefix}.join",
        "allow Write on the transactional ids",
    ):
        assert text in found


def test_settings_that_may_not_be_read_or_altered_stop_the_start(live, broker, prefix):
    acls = documented_acls(prefix)
    ours = [acl for acl in acls if acl.name != f"{prefix}-rows"]
    grant(
        broker,
        [acl for acl in ours if acl.operation not in (AclOperation.ALTER_CONFIGS, AclOperation.DESCRIBE_CONFIGS)],
    )
    create(broker.admin, {f"{prefix}.labels": {}}, partitions=2)
    with pytest.raises(SidecarError, match=f"settings of topic {prefix}.log: allow DescribeConfigs"):
        prepare_topics(live.admin, live.settings)
    with pytest.raises(KafkaException, match="allow DescribeConfigs"):
        compacted_inputs(live.admin, live.settings)

    grant(broker, [acl for acl in ours if acl.operation == AclOperation.DESCRIBE_CONFIGS])
    with pytest.raises(SidecarError, match=r"lacks AlterConfigs.*retention\.ms=-1.*max\.message\.bytes=8388608"):
        prepare_topics(live.admin, live.settings)

    grant(broker, ours)
    assert problems(live) == [f"topic {prefix}-rows does not exist, or is hidden: create it, or allow Read on it"]
    assert setting(broker.admin, f"{prefix}.labels", "retention.ms") != "-1"
    prepare_topics(live.admin, live.settings)  # The mapped input is hidden, which is not for the start to judge.
    assert setting(broker.admin, f"{prefix}.labels", "retention.ms") == "-1"
    assert compacted_inputs(live.admin, live.settings) == []

    grant(broker, [acl for acl in acls if acl.operation == AclOperation.READ])
    with pytest.raises(SidecarError, match=f"settings of topic {prefix}-rows: allow DescribeConfigs"):
        prepare_topics(live.admin, live.settings)


@pytest.mark.parametrize(
    ("service", "expected", "warned"),
    [
        (
            "serverless",
            {("training", "cleanup.policy"): "delete", ("training", "retention.ms"): "-1"},
            [
                "log has segment.ms",
                "changelog has max.compaction.lag.ms",
                "clock has segment.ms",
                "training has cleanup",
            ],
        ),
        ("bounded", {("training", "cleanup.policy"): "compact", ("clock", "segment.ms"): "14400000"}, []),
    ],
)
def test_topics_follow_what_a_service_allows(tmp_path, broker, redis_server, caplog, service, expected, warned):
    live = Deployment(tmp_path, QUICK, broker.bootstrap, redis_server.url, service, partitions=1)
    assert problems(live) == []
    for _ in ("the first start", "a restart"):
        caplog.clear()
        prepare_topics(live.admin, live.settings)
        warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
        assert [part for text in warnings for part in warned if part in text] == warned and len(warnings) == len(warned)
    assert {place: setting(live.admin, live.kafka.topic(place[0]), place[1]) for place in expected} == expected
