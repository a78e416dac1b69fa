"""From a producer's mistake to an alert and back, through real Kafka, Redis, sidecar, Prometheus and Alertmanager.

The shipped rules and routes run with every duration cut, so that a minute takes a quarter of a second.
"""

import contextlib
import json
import os
import re
import signal
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from click.testing import CliRunner

from sidecar.cli import cli
from tests.deploy.files import DEPLOY, load, rule_groups
from tests.live import Deployment
from tests.services import Server, free_port, wait_for
from tests.services.process import program
from tests.services.web import answers, query

MINUTE_MS = 250
LINK_WAIT_S = 3
SETTINGS = f"""
[paths.loans]
requires = ["recommendation", "policy"]
link_wait = "{LINK_WAIT_S}s"
[paths.loans.targets.repaid]
window = "30d"
sources.bank = {{ kind = "exposed" }}
"""
MORE_SOURCES = """
sources.court = { kind = "independent" }
sources.arrears = { kind = "proxy", silence = 1, silence_means = "every missed payment is reported", max_pause = "2s" }
"""


def hurried(settings):
    def shorten(found):
        return f"{int(found[1]) * {'m': 1, 'h': 60, 'd': 1440, 'w': 10080}[found[2]] * MINUTE_MS}ms"

    return re.sub(r"(?<=[\[ :])(\d+)([mhdw])\b", shorten, yaml.dump(settings, width=1000))


@pytest.fixture
def pager():
    """A webhook. Its `alerts` are those it has been sent, in order."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts += json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def monitoring(folder, target, pager):
    """Yield the URL of a Prometheus that scrapes `target`, and sends pages and tickets through Alertmanager."""
    prometheus, alertmanager = (f"127.0.0.1:{free_port()}" for _ in range(2))
    routes = load(DEPLOY / "alertmanager/example.yml")
    routes["route"]["group_wait"] = "1m"
    webhook = {"url": f"http://127.0.0.1:{pager.server_port}"}
    routes["receivers"] = [{"name": name, "webhook_configs": [webhook]} for name in ("pager", "tickets")]
    scraping = {
        "global": {"scrape_interval": "1m", "evaluation_interval": "1m"},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "provenance-sidecar", "static_configs": [{"targets": [target]}]}],
    }
    for name, settings in {"alertmanager": routes, "prometheus": scraping, "rules": {"groups": rule_groups()}}.items():
        (folder / f"{name}.yml").write_text(hurried(settings))

    def server(name, address, *options):
        command = [program(name, f"prometheus-{name}"), f"--config.file={folder}/{name}.yml"]
        command += [f"--web.listen-address={address}", *options]
        return Server(folder / name, command, lambda: answers(f"http://{address}/-/ready"))

    with (
        server("alertmanager", alertmanager, "--storage.path=data", "--cluster.listen-address="),
        server("prometheus", prometheus, "--storage.tsdb.path=data", "--rules.alert.resend-delay=5s"),
    ):
        yield f"http://{prometheus}"


class Lender:
    """A producer of decisions and their recommendations."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.decisions = 0
        self.policy = {"policy_id": "cutoff", "policy_version": "7"}
        self.send(type="policy", definition={"threshold": 0.5}, **self.policy)

    def send(self, **record):
        self.deployment.send({"event_time": time.time(), **record})

    def decide(self):
        for _ in range(5):
            self.decisions += 1
            ids = {"path": "loans", "decision_id": self.decisions}
            self.send(type="recommendation", model="risk", model_version="3", **ids)
            self.send(type="decision", selected="approve", **ids, **self.policy)
        self.deployment.flush()

    def work_until(self, condition, what):
        return wait_for(lambda: self.decide() or condition(), 90, what)


def test_a_dropped_policy_version_pages_and_lag_does_not(kafka, redis_server, prefix, pager, tmp_path):
    deployment = Deployment(tmp_path, SETTINGS, kafka.bootstrap, redis_server.url, prefix)
    worker = deployment.new_worker()

    def page(status):
        ours = (alert for alert in pager.alerts if alert["labels"]["alertname"] == "ProvenanceTraceabilityDropped")
        return next((alert for alert in ours if alert["status"] == status), None)

    with deployment, monitoring(tmp_path, f"127.0.0.1:{worker.port}", pager) as prometheus:

        def parts(result):
            latest = f'last_over_time(provenance_parts_total{{result="{result}"}}[1h])'  # A scrape may time out.
            return sum(value for _, value in query(prometheus, latest))

        deployment.create_inputs()
        worker.start()
        lender = Lender(deployment)
        lender.work_until(lambda: parts("linked"), "the first decisions to be scraped")

        # The worker is frozen for longer than link_wait, and wakes to a backlog.
        worker.freeze()
        thaw = time.monotonic() + 2 * LINK_WAIT_S
        lender.work_until(lambda: time.monotonic() > thaw, "the backlog to build")
        os.kill(worker.pid, signal.SIGCONT)
        settled = f"min(provenance_clock_timestamp_seconds) > {time.time() + LINK_WAIT_S}"
        lender.work_until(lambda: query(prometheus, settled), "the backlog's deadlines to pass")
        wait_for(lambda: parts("linked") == 3 * lender.decisions, 60, "each decision's three parts to link")
        assert parts("missing") == 0
        assert query(prometheus, 'count_over_time(ALERTS{alertname=~".*Traceability.*"}[1h])') == []

        version = lender.policy.pop("policy_version")
        firing = lender.work_until(lambda: page("firing"), "the page")
        assert (firing["labels"]["path"], firing["labels"]["part"]) == ("loans", "policy")
        assert firing["annotations"]["summary"] == "Decisions on loans are missing their policy"
        assert firing["labels"]["severity"] == "page"
        assert page("resolved") is None

        lender.policy["policy_version"] = version
        assert lender.work_until(lambda: page("resolved"), "the page to resolve")["labels"] == firing["labels"]


def test_a_hole_and_outcomes_that_stop_joining_raise_tickets_until_mended(kafka, redis_server, prefix, pager, tmp_path):
    deployment = Deployment(tmp_path, SETTINGS + MORE_SOURCES, kafka.bootstrap, redis_server.url, prefix)
    worker = deployment.new_worker()

    def tickets(name, status):
        ours = (alert for alert in pager.alerts if (alert["labels"]["alertname"], alert["status"]) == (name, status))
        return {alert["labels"]["source"] for alert in ours}

    with deployment, monitoring(tmp_path, f"127.0.0.1:{worker.port}", pager) as prometheus:
        deployment.create_inputs()
        worker.start()
        lender, start = Lender(deployment), datetime.now(UTC).isoformat()

        def outcome(source, decision_id, value=1):
            lender.send(
                type="outcome", path="loans", decision_id=decision_id, target="repaid", source=source, value=value
            )

        def work_until(condition, what, heartbeat):
            """The bank reports on every loan throughout. `heartbeat` is the fields of those from arrears, or None."""

            def step():
                for decision_id in range(lender.decisions - 4, lender.decisions + 1):
                    outcome("bank", decision_id)
                if heartbeat is not None:
                    lender.send(type="heartbeat", path="loans", source="arrears", **heartbeat)
                return condition()

            return lender.work_until(step, what)

        learnt = "path_source:provenance_source_quiet_seconds:limit{source='arrears'} < 60"
        work_until(lambda: query(prometheus, learnt), "the feed's rhythm to be known", {"since": start})
        assert query(prometheus, 'count_over_time(ALERTS{source!="", alertstate="firing"}[1d])') == []

        # The feed stops. The court sends three outcomes, of which two match no decision and one is refused.
        outcome("court", "L-1")
        outcome("court", "L-2")
        outcome("court", 1, value="NA")
        assert work_until(lambda: tickets("ProvenanceCoverageHole", "firing"), "the hole", None) == {"arrears"}
        assert work_until(lambda: tickets("ProvenanceOutcomesNotJoining", "firing"), "the orphans", None) == {"court"}

        # It comes back with plain heartbeats, which leave the hole open.
        back = "path_source:provenance_source_hole_seconds:max > 1"
        work_until(lambda: query(prometheus, back), "the feed to be heard again", {})
        assert query(prometheus, 'ALERTS{alertname="ProvenanceCoverageHole", alertstate="firing"}')
        assert tickets("ProvenanceCoverageHole", "resolved") == set()
        assert worker.metric("provenance_labels_matured_total") == 0

        span = ["--from", start, "--to", datetime.now(UTC).isoformat(), "--reason", "nothing was lost"]
        vouch = ["vouch", "--config", str(deployment.config), "--path", "loans", "--source", "arrears", *span]
        result = CliRunner().invoke(cli, vouch, env=deployment.environment)
        assert result.exit_code == 0, result.output
        vouched = {"since": span[3]}  # The command may take longer than max_pause.
        for decision_id in range(2, 6):
            outcome("court", decision_id)
        work_until(lambda: tickets("ProvenanceCoverageHole", "resolved"), "the hole to close", vouched)
        work_until(lambda: tickets("ProvenanceOutcomesNotJoining", "resolved"), "the court's to join", vouched)
