"""Fixtures that every test can use. A service starts when a test first asks for it."""

import os
import uuid
from collections.abc import Iterator
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests.live import Deployment
from tests.selection import pytest_collection_modifyitems, pytest_runtest_protocol  # noqa: F401
from tests.services import Kafka, Redis
from tests.services.kafka import broker_answers
from tests.services.registry import Registry

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_the_shell() -> Iterator[None]:
    """Variables such as those that `make services` prints would override every test's own settings file."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SIDECAR_") and "__" in name]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka | SimpleNamespace]:
    """The broker that tests share, at `.bootstrap`. A test that stops or reconfigures one starts its own."""
    if bootstrap := os.environ.get("SIDECAR_TEST_KAFKA"):
        if not any(broker_answers(bootstrap) for _ in range(10)):
            pytest.fail(f"no broker answers at SIDECAR_TEST_KAFKA={bootstrap}", pytrace=False)
        yield SimpleNamespace(bootstrap=bootstrap)
        return
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Redis]:
    """The Redis that tests share, at `.url`."""
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def prefix() -> str:
    """A topic prefix that no other test, or earlier run, has used."""
    return f"test-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def deploy(tmp_path, kafka, redis_server, prefix):
    """Makes a `Deployment` from the text of its settings, on the shared servers."""
    return lambda text, **options: Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix, **options)


@pytest.fixture
def registry():
    with Registry() as running:
        yield running
