"""A real worker goes on, and counts each outcome once, when a replica takes its primary's place."""

from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import msgspec
import pytest
import redis
import trustme

from sidecar.operate.lookup.finder import StateFinder
from tests.live import Deployment
from tests.services import Redis, free_port, wait_for
from tests.services.redis import Kvrocks, Sentinel, Valkey

SETTINGS = """
[paths.p]
requires = []
[paths.p.targets.t]
window = "1h"
sources.s = { kind = "exposed", combine = "sum" }
"""
QUICK_SYNC = ["--repl-diskless-sync-delay", "0"]


@pytest.fixture
def worker_on(tmp_path, kafka, prefix):
    @contextmanager
    def start(url, **environment):
        """Yields a function that adds an outcome to each decision, checks the sums, and returns the deployment."""
        with Deployment(tmp_path, SETTINGS, kafka.bootstrap, url, prefix, environment=environment) as live:
            live.start_worker()
            rounds = []

            def send(**fields):
                for n in range(20):
                    live.send(
                        {"path": "p", "decision_id": f"d{n}", "event_time": datetime.now(UTC).isoformat()} | fields
                    )

            def goes_on():
                rounds.append(len(rounds))
                send(type="outcome", target="t", source="s", value=1)
                live.catch_up(60)
                sums = [[reading["value"] for reading in label["readings"]] for label in live.labels().values()]
                assert sums == [[len(rounds)]] * 20
                return live

            send(type="decision", selected="a")
            goes_on()
            yield goes_on
            assert "s3cret" not in live.workers[0].log.read_text()

    return start


def admin(server, **options):
    return redis.Redis.from_url(server.url, protocol=2, **options)


def wait_for_sync(replica):
    wait_for(lambda: replica.info("replication").get("master_link_status") == "up", 30, "the replica")


def test_an_address_that_moves_is_followed_on_valkey_with_no_info(worker_on, tmp_path_factory):
    """A link stands for a DNS name: connections that are open stay with the old node."""
    folder = tmp_path_factory.mktemp("v")
    args = [*QUICK_SYNC, "--unixsocket", "socket", "--maxmemory-policy", "volatile-lru", "--rename-command", "INFO", ""]
    with Valkey(folder / "a", args) as old, Valkey(folder / "b", args) as new:
        admin(new).replicaof("127.0.0.1", old.port)
        (folder / "primary").symlink_to(old.folder / "socket")
        with worker_on(f"unix://{folder}/primary") as goes_on:
            admin(new).replicaof("NO", "ONE")
            admin(old).replicaof("127.0.0.1", new.port)
            (folder / "moved").symlink_to(new.folder / "socket")
            (folder / "moved").replace(folder / "primary")
            goes_on()
            goes_on()


def test_kvrocks_is_followed_through_a_failover_and_answers_lookups(worker_on, tmp_path_factory):
    folder, args = tmp_path_factory.mktemp("k"), ["--unixsocket", "socket"]
    with Kvrocks(folder / "a", args) as old, Kvrocks(folder / "b", args) as new:
        admin(new).slaveof("127.0.0.1", old.port)
        (folder / "primary").symlink_to(old.folder / "socket")
        with worker_on(f"unix://{folder}/primary") as goes_on:
            wait_for_sync(admin(new))
            old.kill()
            admin(new).slaveof()
            (folder / "moved").symlink_to(new.folder / "socket")
            (folder / "moved").replace(folder / "primary")
            found = StateFinder(goes_on().settings).decision("p", "d7")
            assert b'"value":2' in msgspec.json.encode(found)


def test_sentinel_is_followed_with_tls_and_passwords_while_one_sentinel_is_down(worker_on, tmp_path):
    authority, ca, pem = trustme.CA(), str(tmp_path / "ca.pem"), str(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    old_port, new_port, sentinel_port = (free_port() for _ in range(3))

    def tls(port):
        files = ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", ca]
        return [*files, "--tls-port", str(port), "--tls-replication", "yes", "--tls-auth-clients", "no"]

    data = [*QUICK_SYNC, "--requirepass", "s3cret-data", "--masterauth", "s3cret-data"]
    config = f"""
        requirepass s3cret-sentinel
        sentinel monitor main 127.0.0.1 {old_port} 1
        sentinel auth-pass main s3cret-data
        sentinel down-after-milliseconds main 2000
        sentinel failover-timeout main 5000
    """
    with ExitStack() as stack:
        old = stack.enter_context(Redis(tmp_path / "a", [*data, *tls(old_port)]))
        new = stack.enter_context(Redis(tmp_path / "b", [*data, *tls(new_port), f"--replicaof 127.0.0.1 {old_port}"]))
        wait_for_sync(admin(new, password="s3cret-data"))
        stack.enter_context(Sentinel(tmp_path / "sentinel", config, tls(sentinel_port)))
        with worker_on(
            f"rediss+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel_port}/main",
            SIDECAR_REDIS__PASSWORD="s3cret-data",
            SIDECAR_REDIS__SENTINEL_PASSWORD="s3cret-sentinel",
            SIDECAR_REDIS__CA_FILE=ca,
        ) as goes_on:
            old.kill()
            goes_on()
            goes_on()


def test_a_cluster_is_followed_through_a_handover_and_then_the_loss_of_the_node_in_the_url(worker_on, tmp_path):
    buses = free_port(), free_port()
    args = [*QUICK_SYNC, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port"]
    with Redis(tmp_path / "a", [*args, str(buses[0])]) as named, Redis(tmp_path / "b", [*args, str(buses[1])]) as other:
        first, second = admin(named), admin(other)
        first.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        second.execute_command("CLUSTER", "MEET", "127.0.0.1", named.port, buses[0])
        wait_for(lambda: all(c.cluster("INFO")["cluster_state"] == "ok" for c in (first, second)), 30, "the cluster")
        second.execute_command("CLUSTER", "REPLICATE", first.execute_command("CLUSTER", "MYID"))
        wait_for_sync(second)
        with worker_on(named.url) as goes_on:
            for promoted, demoted in ((second, first), (first, second)):
                promoted.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
                wait_for_sync(demoted)
                goes_on()
            named.kill()
            second.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
            goes_on()
            goes_on()
