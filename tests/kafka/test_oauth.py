"""OAUTHBEARER through both Kafka clients, on a broker that checks each token and ends a session when it expires."""

import json
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from sidecar.client import Client
from tests.live import Deployment
from tests.manual import blocks
from tests.runtime.live.test_live import QUICK, now
from tests.services import Kafka, free_port, wait_for
from tests.services.certificates import write_certificates
from tests.services.identity import (
    AWS_REGION,
    AWS_SECRET,
    CLIENT_ID,
    CLIENT_SECRET,
    IdentityProvider,
    use_aws_credentials,
)
from tests.services.kafka import QUICK_START, compile_plugin

_OAUTH = "org.apache.kafka.common.security.oauthbearer"
LIFETIME_S = 6


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = write_certificates(tmp_path_factory.mktemp("oauth"))
    oidc, iam = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    plugins = compile_plugin(Path(__file__).parents[1] / "services/IamValidator.java", folder / "plugins")
    with IdentityProvider(folder) as provider:
        allow = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.url}/keys"
        broker = Kafka(folder / "kafka", java_options=[*QUICK_START, allow], plugins=plugins)
        login = f'{_OAUTH}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"'
        broker.properties |= {
            "listeners": f"{broker.properties['listeners']},OIDC://{oidc},IAM://{iam}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OIDC:SASL_SSL,IAM:SASL_SSL",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "connections.max.reauth.ms": 3_600_000,  # Unless it is set, a session outlives its token.
            "sasl.oauthbearer.jwks.endpoint.url": f"{provider.url}/keys",
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "listener.name.oidc.oauthbearer.sasl.jaas.config": f"{login};",
            "listener.name.oidc.oauthbearer.sasl.server.callback.handler.class": (
                f"{_OAUTH}.OAuthBearerValidatorCallbackHandler"
            ),
            "listener.name.iam.oauthbearer.sasl.jaas.config": f'{login} checker="{provider.url}/iam";',
            "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "IamValidator",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "store.pem",
        }
        with broker:
            yield SimpleNamespace(plain=broker.bootstrap, oidc=oidc, iam=iam, provider=provider, ca=folder / "ca.pem")


@pytest.fixture
def live(cluster, tmp_path, redis_server, prefix):
    """The test's own clients use the plain listener, so that every token is a worker's."""
    cluster.provider.lifetime_s, cluster.provider.answer = 300, None
    patient = {"SIDECAR_HTTP__TIMEOUT_S": "50"}  # A request may have to wait for its producer to sign in again.
    with Deployment(tmp_path, QUICK, cluster.plain, redis_server.url, prefix, 1, patient) as deployment:
        yield deployment


def oauth(cluster, bootstrap, **keys):
    keys |= {"bootstrap": bootstrap, "security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
    return {f"SIDECAR_KAFKA__{key.upper()}": str(value) for key, value in (keys | {"ca_file": cluster.ca}).items()}


def post_and_await_label(live, worker, name):
    body = json.dumps(now("decision", decision_id=name, selected="a")).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{worker.port}/v1/records", body, {"Content-Type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
        assert answer.status == 200
    live.catch_up()
    assert ("p", name, "t") in live.labels()


def test_an_idle_worker_renews_its_token_and_outlasts_an_outage_of_the_provider(cluster, live, tmp_path):
    provider = cluster.provider
    provider.lifetime_s = LIFETIME_S
    (tmp_path / "secret").write_text(CLIENT_SECRET + "\n")
    live.environment |= oauth(
        cluster,
        cluster.oidc,
        oauth_token_url=f"{provider.secure_url}/token",
        oauth_ca_file=cluster.ca,
        oauth_client_id=CLIENT_ID,
        oauth_client_secret_file=tmp_path / "secret",
        oauth_scope="read write",
        oauth_audience="kafka",
        oauth_extensions='{"logicalCluster": "lkc-1"}',
    )
    worker = live.start_worker()
    post_and_await_label(live, worker, "first")
    assert provider.forms[-1] == {"grant_type": "client_credentials", "scope": "read write", "audience": "kafka"}

    time.sleep(LIFETIME_S + 2)  # Every token so far expires, while the producer of the HTTP intake has nothing to do.
    post_and_await_label(live, worker, "after-idling")

    provider.answer = 503, {}
    wait_for(lambda: worker.get("/readyz")[0] == 503, 60, "the last token to expire")
    assert worker.get("/healthz")[0] == 200
    provider.lifetime_s, provider.answer = 300, None
    wait_for(lambda: worker.get("/readyz")[0] == 200, 120, "the worker to sign in again")
    post_and_await_label(live, worker, "after-the-outage")

    assert worker.stop() == 0
    log = worker.log.read_text()
    assert "it answered 503" in log and "s3cret" not in log
    assert not any(token.rpartition(".")[2] in log for token in provider.issued)


def test_a_worker_signs_in_with_aws_credentials(cluster, live, monkeypatch):
    use_aws_credentials(monkeypatch, AWS_SECRET)
    live.environment |= oauth(cluster, cluster.iam, aws_region=AWS_REGION)
    worker = live.start_worker()
    post_and_await_label(live, worker, "signed")
    assert worker.stop() == 0 and "s3cret" not in worker.log.read_text()


@pytest.mark.parametrize("listener", ["oidc", "iam"])
def test_the_python_client_signs_in_as_its_page_shows(cluster, live, monkeypatch, listener):
    live.create_inputs()
    use_aws_credentials(monkeypatch, AWS_SECRET)
    monkeypatch.setenv("CLIENT_SECRET", CLIENT_SECRET)
    oidc, iam = [block for block in blocks("docs/reference/client.md", "python") if "OAUTHBEARER" in block]
    example = {"oidc": oidc, "iam": iam}[listener]

    def local_client(path, kafka, kafka_config):
        config = kafka_config | {"ssl.ca.location": str(cluster.ca)}
        if listener == "oidc":
            config["sasl.oauthbearer.token.endpoint.url"] = f"{cluster.provider.url}/token"
        return Client(path, kafka=getattr(cluster, listener), prefix=live.kafka.prefix, kafka_config=config, timeout=60)

    exec(example, names := {"Client": local_client})
    names["provenance"].decision("d", selected="a")
    names["provenance"].close()
    assert [record["decision_id"] for record in live.records("decisions")] == ["d"]
