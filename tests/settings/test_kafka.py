"""`[kafka]`: what is passed on to the clients, and what is said when a token cannot be had."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from sidecar.errors import SidecarError
from sidecar.kafka.aiokafka_connection import connection_options
from sidecar.kafka.connection import client_config
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.services import free_port
from tests.services.certificates import write_certificates
from tests.services.identity import CLIENT_ID, CLIENT_SECRET, IdentityProvider, use_aws_credentials

PATHS = '[paths.p.targets.t]\nwindow = "1d"\nsources.s = { kind = "exposed" }\n'
OAUTH = 'security_protocol = "SASL_SSL"\nsasl_mechanism = "OAUTHBEARER"\n'


def kafka_settings(text, **environment):
    variables = {f"SIDECAR_KAFKA__{key.upper()}": str(value) for key, value in environment.items()}
    return parse_settings(f"{PATHS}[kafka]\n{text}", variables).kafka


def refusal(text, *, connect=False, **environment):
    with pytest.raises(SidecarError) as caught:
        kafka = kafka_settings(text, **environment)
        if connect:
            client_config(kafka)
    assert "s3cret" not in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def provider(certificates):
    with IdentityProvider(certificates) as running:
        yield running


def oidc(provider, **keys):
    url = f"{provider.url}/token"
    return {"oauth_token_url": url, "oauth_client_id": CLIENT_ID, "oauth_client_secret": CLIENT_SECRET} | keys


def token_refusal(**environment):
    return refusal(OAUTH, connect=True, **environment)


def test_the_examples_of_the_page_are_valid():
    examples = [parse_settings(PATHS + block).kafka for block in blocks("docs/how-to/kafka-authentication.md", "toml")]
    assert [kafka.uses_oauth for kafka in examples] == [False, True, True, False]
    assert client_config(examples[-1])["socket.keepalive.enable"] == "true"
    assert connection_options(examples[-1])["connections_max_idle_ms"] == 180_000


@pytest.mark.slow
def test_a_key_password_from_the_environment_serves_both_clients_and_is_not_shown(certificates):
    lock = ["openssl", "pkcs8", "-topk8", "-in", "key.pem", "-out", "locked.pem", "-passout", "pass:s3cret"]
    subprocess.run(lock, cwd=certificates, check=True)
    files = {"cert_file": certificates / "cert.pem", "key_file": certificates / "locked.pem"}
    kafka = kafka_settings('security_protocol = "SSL"', librdkafka='{"ssl.key.password": "s3cret"}', **files)
    assert client_config(kafka)["ssl.key.password"] == "s3cret"
    assert connection_options(kafka)["ssl_context"].check_hostname
    assert "s3cret" not in repr(kafka) + kafka.model_dump_json()


RESERVED = """
isolation.level enable.idempotence acks request.required.acks retries message.send.max.retries max.in.flight
delivery.timeout.ms delivery.report.only.error transactional.id transaction.timeout.ms group.id enable.auto.commit
auto.commit.enable auto.offset.reset enable.partition.eof fetch.max.bytes max.partition.fetch.bytes message.max.bytes
queued.max.messages.kbytes partitioner check.crcs allow.auto.create.topics topic.blacklist topic.acks oauth_cb
default.topic.config.acks metadata.broker.list sasl.password ssl.ca.pem enable.ssl.certificate.verification debug
api.version.request broker.version.fallback
"""


@pytest.mark.parametrize("key", RESERVED.split())
def test_librdkafka_keys_that_we_depend_on_are_refused(key):
    assert f"kafka.librdkafka: the key {key} cannot be set" in refusal(f'librdkafka.{key} = "s3cret"')


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('librdkafka."socket.keepalve" = "s3cret"', "librdkafka has no key socket.keepalve"),
        ('librdkafka."socket.max.fails" = "s3cret"', "does not take its value"),
        ('librdkafka."client.id" = ["s3cret"]', "client.id must be text"),
        ('librdkafka = "s3cret"', "as a JSON object"),
        ('aiokafka.isolation_level = "s3cret"', "the key isolation_level cannot be set"),
        ("aiokafka.max_poll_records = 500", "the key max_poll_records cannot be set"),
        ('aiokafka.sasl_plain_password = "s3cret"', "the key sasl_plain_password cannot be set"),
        ('aiokafka.clientid = "s3cret"', "kafka.aiokafka.clientid: unknown key"),
        ("aiokafka.request_timeout_ms = 5000", "longer than session_timeout_s"),
        ('oauth_client_secret = "s3cret"', 'oauth_client_secret needs security_protocol = "SASL_SSL"'),
        (OAUTH, "OAUTHBEARER needs oauth_token_url"),
        (OAUTH + 'aws_region = "eu-west-1"\noauth_scope = "a"', "not both"),
        (OAUTH + 'oauth_token_url = "http://login.example.com"', "start it with https://"),
        (OAUTH + 'oauth_token_url = "https://a:s3cret@login.example.com"', "leave credentials out"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(text, said):
    assert said in refusal(text)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((400, {"error": "s3cret"}), "it answered 400"),
        ((200, {"token": "s3cret"}), "not an access token"),
        ((200, {"access_token": "s3cret\x01"}), "not an access token"),
        ((302, {}, ("Location", "/keys")), "it answered 302"),
    ],
)
def test_an_answer_that_is_no_token_is_not_repeated(provider, answer, said):
    provider.answer = answer
    assert said in token_refusal(**oidc(provider))


def test_the_first_token_names_why_it_cannot_be_had(provider):
    assert "401 invalid_client: check" in token_refusal(**oidc(provider, oauth_client_secret="wrong-s3cret"))
    assert "refused" in token_refusal(**oidc(provider, oauth_token_url=f"http://127.0.0.1:{free_port()}/token"))
    assert "CERTIFICATE_VERIFY" in token_refusal(**oidc(provider, oauth_token_url=f"{provider.secure_url}/token"))
    assert "oauth_ca_file: cannot use" in token_refusal(**oidc(provider, oauth_ca_file=Path("absent.pem")))


def test_clients_share_a_token_and_keep_it_while_it_cannot_be_renewed(provider, monkeypatch):
    kafka, started = kafka_settings(OAUTH, **oidc(provider)), time.time()

    def token_after(seconds):
        monkeypatch.setattr(time, "time", lambda: started + seconds)
        return client_config(kafka)["oauth_cb"](None)[0]

    assert [token_after(0), token_after(140)] == provider.issued * 2
    provider.answer = 503, {}
    assert (token_after(290), provider.refused) == (provider.issued[0], 1)
    with pytest.raises(SidecarError, match="it answered 503"):
        token_after(310)
    assert "oauth_cb" in client_config(kafka)  # A partition that starts again in an outage must not stop the worker.
    provider.answer = None
    assert token_after(320) == provider.issued[1]


@pytest.mark.slow
def test_msk_names_missing_credentials_and_a_missing_signer(monkeypatch):
    use_aws_credentials(monkeypatch, None)
    assert "no AWS credentials were found" in token_refusal(aws_region="eu-west-2")
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    assert "provenance-sidecar[msk]" in token_refusal(aws_region="eu-west-2")
