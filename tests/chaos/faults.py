"""Each fault does its harm, waits for evidence that it was felt, and returns that evidence."""

import json
import os
import signal
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

from confluent_kafka.admin import NewPartitions

from tests.services import Kafka, wait_for

PATIENCE_S = 240


def kill_at(step, rig):
    worker = rig.busy_worker()
    (worker.folder / "order").write_text(f"SIGKILL {step}")
    wait_for(lambda: not worker.running, PATIENCE_S, f"a worker to die at {step}")
    assert worker.stop() == -signal.SIGKILL and (worker.folder / "obeyed").exists()
    rig.add_worker()
    return f"process {worker.pid} died by signal 9"


def freeze(step, rig):
    """The worker stops in the middle of a commit, and wakes when others have taken its partitions over."""
    worker = rig.busy_worker()
    (worker.folder / "order").write_text(f"SIGSTOP {step}")
    wait_for((worker.folder / "obeyed").exists, PATIENCE_S, "a worker to freeze")
    others = [other for other in rig.running if other is not worker]
    wait_for(lambda: rig.owned_by(others) == rig.partitions, PATIENCE_S, "the others to take over")
    (worker.folder / "obeyed").unlink()
    seen = rig.log_marks()
    os.kill(worker.pid, signal.SIGCONT)
    return "on waking: " + rig.await_restart(seen, [worker])


def add_and_remove_worker(rig):
    worker = rig.add_worker()
    wait_for(lambda: rig.owned_by([worker]), PATIENCE_S, "the new worker to get partitions")
    rig.recover()
    return "a worker was added; " + rig.terminate(rig.busy_worker())


def sigterm(rig):
    evidence = rig.terminate(rig.busy_worker())
    rig.add_worker()
    return evidence


def restart_kafka(rig):
    ending = rig.random.choice(["kill", "stop"])
    getattr(rig.kafka, ending)()
    wait_for(lambda: all(w.get("/readyz")[0] == 503 for w in rig.running), PATIENCE_S, "workers to be unready")
    assert all(worker.get("/healthz")[0] == 200 for worker in rig.running)
    rig.kafka.start()
    rig.await_replicas()
    return f"after a {ending} of every broker, workers were unready but healthy"


def lose_broker(end, rig):
    """One broker goes, and stays away until the workers have gone on without it."""
    rig.await_replicas()
    led = Counter(partition.leader for partition in wait_for(rig.replicas, PATIENCE_S, "metadata"))
    node = rig.random.choice(sorted(led.keys() & rig.kafka.brokers.keys()))
    broker, started = rig.kafka.brokers[node], time.monotonic()
    end(broker)

    def replaced():
        partitions = rig.replicas()
        return partitions and all(p.leader not in (node, -1) and node not in p.isrs for p in partitions)

    wait_for(replaced, PATIENCE_S, "the other brokers to lead every partition")
    rig.await_progress("the workers to go on without a broker")
    evidence = (
        f"broker {node} led {led[node]} partitions, and the clock went on within {time.monotonic() - started:.0f} s"
    )
    broker.start()
    rig.await_replicas()
    return evidence


def refuse_produces(rig):
    topic, seen = rig.random.choice(["labels", "changelog", "log", "quarantine"]), rig.log_marks()
    rig.configure_topic(topic, {"max.message.bytes": 80})
    evidence = rig.await_restart(seen, saying="too large")
    rig.configure_topic(topic, {"max.message.bytes": 16 << 20})
    return f"{topic}: {evidence}"


def _decision(name):
    now = datetime.now(UTC).isoformat()
    return json.dumps({"type": "decision", "path": "ads", "decision_id": name, "selected": "x", "event_time": now})


def abort_transaction(rig):
    producer = rig.open_transaction("decisions", [(None, _decision(f"aborted-{n}")) for n in range(50)])
    producer.abort_transaction(60)
    return "50 decisions reached the topic and were aborted"


def hold_transaction_open(rig):
    decision = _decision(f"held-{rig.random.getrandbits(32)}")
    producer = rig.open_transaction("decisions", [(None, decision)])
    opened = time.time()
    time.sleep(12 * rig.unit.total_seconds() + 2)  # Longer than link_wait, and than a window with its grace.
    assert rig.clock() <= opened, "the clock ran past an open transaction"
    producer.commit_transaction(60)
    rig.acknowledged.add(decision.encode())
    return f"the clock stood still for {time.time() - opened:.0f} s"


def add_partition(rig):
    topic = rig.deployment.kafka.topic(rig.random.choice(["decisions", "actions", "outcomes"]))
    count = len(rig.deployment.admin.list_topics(topic, timeout=30).topics[topic].partitions) + 1
    rig.deployment.admin.create_partitions([NewPartitions(topic, count)])[topic].result()

    def in_use():
        rig.deployment.producer.list_topics(topic, timeout=30)
        return rig.records_in(topic, count - 1)

    wait_for(in_use, PATIENCE_S, "traffic to reach the new partition")
    return f"{topic} has {count} partitions, and the new one has records"


def roll_settings(rig):
    """A worker comes back with the new settings, then another with the old, which must not bring them back."""
    old = rig.deployment.config.read_text()
    new = old.replace('defers = ["triage"', f'defers = ["triage", "unused-{rig.random.getrandbits(32)}"')
    for text in (new, old):
        rig.deployment.configure(text)
        rig.terminate(rig.running[0])
        worker = rig.add_worker()
    assert "superseded" in worker.log.read_text()
    rig.deployment.configure(new)
    rig.digests.append(rig.deployment.settings.rulebook().paths["desk"].digest)
    return f"rules {rig.digests[-2]} became {rig.digests[-1]}, and a worker with the old ones said they are superseded"


STEPS = ("before_write", "after_write", "during_commit", "after_commit", "after_save")
FAULTS = {f"kill -9 {step}": partial(kill_at, step) for step in STEPS}
FAULTS |= {f"freeze {step}": partial(freeze, step) for step in ("after_write", "after_commit")}
FAULTS |= {
    fault.__name__.replace("_", " "): fault
    for fault in (
        add_and_remove_worker,
        sigterm,
        restart_kafka,
        refuse_produces,
        abort_transaction,
        hold_transaction_open,
        add_partition,
        roll_settings,
    )
}
FAULTS_OF_A_CLUSTER = {
    "kill -9 one broker": partial(lose_broker, Kafka.kill),
    "stop one broker": partial(lose_broker, Kafka.stop),
}
