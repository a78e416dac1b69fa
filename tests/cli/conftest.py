from tests.operate.conftest import running  # noqa: F401
