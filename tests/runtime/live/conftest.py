import pytest

from tests.live import Deployment


@pytest.fixture
def deploy(tmp_path, kafka, redis_server, prefix):
    return lambda text, **options: Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix, **options)
