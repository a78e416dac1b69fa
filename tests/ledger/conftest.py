from tests.evidence.conftest import desk  # noqa: F401
