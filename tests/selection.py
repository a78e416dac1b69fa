"""Hooks that decide which tests `make test-fast` runs, and which files `make test` starts with."""

import pytest

from tests.services import Server

SERVER_FIXTURES = {"kafka", "redis_server", "running", "browser"}
"""A test that uses one of these, even through another fixture, gets the marker `server`."""

LONGEST_FIRST = (
    "tests/chaos/test_short_run.py",
    "tests/runtime/live/test_live.py",
    "tests/test_install.py",
    "tests/runtime/live/test_bounds.py",
    "tests/runtime/live/test_compressible_backlog.py",
    "tests/deploy/test_paging.py",
    "tests/intake/debezium/test_live.py",
)
"""pytest-xdist deals the files out in turn, so the first three start at once, each on its own worker."""


@pytest.hookimpl(tryfirst=True)  # The markers must be set before `-m` reads them.
def pytest_collection_modifyitems(config, items):
    for item in items:
        # The checks in tests/deploy/check_*.py run only when they are named, and are never in `make test-fast`.
        if SERVER_FIXTURES.intersection(item.fixturenames) or item.path.name.startswith("check_"):
            item.add_marker("server")
    if gone := [name for name in LONGEST_FIRST if not (config.rootpath / name).exists()]:
        raise pytest.UsageError(f"LONGEST_FIRST in tests/selection.py names files that do not exist: {gone}")

    # Files that need no server come last, where they fill the gaps, so that the workers finish together.
    server_files = {item.path for item in items if item.get_closest_marker("server")}
    first = {config.rootpath / name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: (first.get(item.path, len(first)), item.path not in server_files))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fail a test of `make test-fast` that starts a server. This holds in every run, so `make test` finds it too."""
    with pytest.MonkeyPatch.context() as patch:
        if _is_fast(item):
            patch.setattr(Server, "start", _refuse_to_start)
        return (yield)


def _is_fast(item):
    return not (item.get_closest_marker("server") or item.get_closest_marker("slow"))


def _refuse_to_start(server, **_):
    pytest.fail(f"this test starts a {type(server).__name__}, so it needs @pytest.mark.server")
