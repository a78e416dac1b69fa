"""docker-compose.yml, with each service but Grafana run as a process, and the dashboard's queries run against it."""

import contextlib
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sidecar.intake import left_out
from tests.deploy.containers import Container, Network
from tests.deploy.files import DEPLOY, ROOT, dashboard_queries, entrypoint, load, run
from tests.services import Kafka, wait_for
from tests.services.process import program
from tests.services.redis import KVROCKS_VERSION
from tests.services.tools import tool
from tests.services.web import get, query


@pytest.fixture(scope="module")
def services():
    return json.loads(run(tool("docker-compose"), "config", "--format", "json", cwd=ROOT))["services"]


def mounted_files(service):
    """What the service's bind mounts put in it, by path."""
    files = {}
    for volume in service.get("volumes", []):
        if volume["type"] == "bind":
            source = Path(volume["source"])
            for path in filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]:
                files[str(volume["target"] / path.relative_to(source))] = path.read_text()
    return files


def as_process(name, service, folder, network):
    folders = [
        volume["target"] for volume in service.get("volumes", []) if volume.get("source") and volume["type"] == "volume"
    ]
    container = Container(folder / name, network, mounted_files(service), folders)
    environment = service.get("environment", {})

    def healthy():
        return "healthcheck" not in service or container.probe(service["healthcheck"]["test"][1:])

    if name == "kafka":  # The image turns KAFKA_LOG_DIRS into log.dirs, and so on.
        properties = {key[6:].lower().replace("_", "."): container.move(value) for key, value in environment.items()}
        broker = Kafka(folder / name, ready=healthy)
        broker.properties = properties
        return broker
    start = {
        "prometheus": [program("prometheus")],
        "pushgateway": [program("pushgateway", "prometheus-pushgateway")],
        "alertmanager": [program("alertmanager", "prometheus-alertmanager")],
    }
    command = [*start.get(name, service.get("entrypoint") or entrypoint()), *service["command"]]
    return container.server(command, environment, healthy)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compose")


@pytest.fixture(scope="module")
def stack(services, folder):
    """The services, and the broken second desk that docs/how-to/deployment.md suggests."""
    network = Network()
    with contextlib.ExitStack() as running:
        for name in ("kafka", "kvrocks", "sidecar", "desk", "pushgateway", "alertmanager", "prometheus"):
            running.enter_context(as_process(name, services[name], folder, network))
        drill = services["desk"] | {"command": [*services["desk"]["command"], "--drop-policy-version"]}
        running.enter_context(as_process("drill", drill, folder, network))
        for name in ("gate", "archive"):
            job = running.push(as_process(name, services[name], folder, network).start(detach=True))
            running.callback(os.killpg, job.pid, signal.SIGKILL)  # It is a shell, whose children must end too.
        yield network


def test_images_are_pinned_and_ports_are_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        assert "healthcheck" in service or name in ("desk", "gate", "archive")


def test_kvrocks_is_the_version_that_the_tests_run(services):
    assert services["kvrocks"]["image"] == f"apache/kvrocks:{KVROCKS_VERSION}"


def test_the_settings_are_the_demos():
    expected = run(sys.executable, "-m", "sidecar", "demo", "--settings")
    assert (DEPLOY / "compose/sidecar.toml").read_text() == expected


def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus(services):
    files = mounted_files(services["grafana"])
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    (provider,) = load(DEPLOY / "grafana/provisioning/dashboards/provenance.yml")["providers"]
    (source,) = load(DEPLOY / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert json.loads(files[home])["panels"]
    assert provider["options"]["path"] == str(Path(home).parent)
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_every_dashboard_query_draws_the_desks_traffic(stack):
    # These need hours of history, or a second run of the gate. They must still be queries that Prometheus accepts.
    later = {"Change in a group's gap to the others", "AUC by model version", "Squared error by model version"}
    empty = list(dashboard_queries())

    def may_be_empty(title, promql):
        return title in later or "provenance_redis_max_bytes" in promql  # Kvrocks has no maxmemory.

    def all_drawn():
        empty[:] = [one for one in empty if not query(stack.url(9090), one[1]) and not may_be_empty(*one)]
        return not empty

    with contextlib.suppress(TimeoutError):
        wait_for(all_drawn, 120, "every panel to have data")
    assert empty == []


def test_prometheus_evaluates_every_rule_and_knows_its_alertmanager(stack):
    def api(path):
        return json.loads(get(f"{stack.url(9090)}/api/v1/{path}"))["data"]

    def health():
        states = {rule["health"] for group in api("rules")["groups"] for rule in group["rules"]}
        return "unknown" not in states and states

    assert wait_for(health, 60, "the rules to be evaluated") == {"ok"}
    (alertmanager,) = wait_for(lambda: api("alertmanagers")["activeAlertmanagers"], 30, "Alertmanager to be found")
    assert alertmanager["url"].startswith(stack.url(9093))


def test_the_broken_desk_raises_the_traceability_alert(stack):
    raised = 'ALERTS{alertname="ProvenanceTraceabilityDropped"}'
    ((labels, _),) = wait_for(lambda: query(stack.url(9090), raised), 90, "the alert")
    assert (labels["path"], labels["part"]) == ("support", "policy")


def test_the_gate_enforces_its_verdict(stack, folder):
    """Whether its first run finds a mature label to block depends on how fast the stack has started."""
    log, said = folder / "gate/work/server.log", "Nothing is held or released|out of training"
    wait_for(lambda: re.search(said, " ".join(log.read_text().split())), 120, "the gate's first run")


def test_the_archive_runs_and_tells_prometheus(stack):
    ((labels, _),) = wait_for(lambda: query(stack.url(9090), "provenance_archive_failed == 0"), 120, "the archive")
    assert labels["prefix"] == "provenance"


def test_promtool_finds_the_metrics_clean(stack):
    assert run("promtool", "check", "metrics", input=get(f"{stack.url(9464)}/metrics")) == ""


def test_the_manual_lists_the_metrics_that_a_worker_exports(stack):
    rows = re.findall(
        r"^\| `(provenance_\w+)` \| (\w+) \|([^|]*)\|", (ROOT / "docs/reference/metrics.md").read_text(), re.M
    )
    documented = {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    of_inputs = {
        f"provenance_{name}" for name in left_out.COUNTERS
    }  # The desk has no mapped input to give them series.
    for name, (labels, _) in left_out.COUNTERS.items():
        assert documented.pop(f"provenance_{name}_total") == ("counter", set(labels))

    def exported():
        families = [
            f
            for f in text_string_to_metric_families(get(f"{stack.url(9464)}/metrics"))
            if "provenance" in f.name and f.name not in of_inputs
        ]
        return all(family.samples for family in families) and {
            family.name + "_total" * (family.type == "counter"): (family.type, set(family.samples[0].labels) - {"le"})
            for family in families
        }

    assert wait_for(exported, 60, "every metric to have a series") == documented
