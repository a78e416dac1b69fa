"""The text that `sidecar demo` prints."""

import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from sidecar.demo import lesson
from sidecar.demo.desk import GENERAL
from sidecar.demo.history import EVENTS_FILE, LEDGER_FOLDER, SETTINGS_FILE, History, reading, simulate

REPORT_FILE = "report.html"
_ANALYSIS = ("duckdb", "numpy", "pyarrow", "scipy", "tabulate")
_REPORT = ("jinja2", "matplotlib", "networkx")
_INSTALL = "pip install 'provenance-sidecar[all]'"


def tour(folder: Path) -> Iterator[list[str]]:
    """Yield each paragraph as soon as it is known."""
    history = simulate(folder)
    report = folder / REPORT_FILE
    report.unlink(missing_ok=True)
    yield [*lesson.states(history), ""]
    yield [*lesson.comparison(history), ""]
    if not all(map(find_spec, _ANALYSIS)):
        yield [*_pointers(history), f"The release gate and the HTML report need an extra: {_INSTALL}"]
        return

    from sidecar.demo import release

    with release.trial(history) as cohort:
        yield [*release.verdicts(cohort), ""]
        yield _pointers(history)
        if all(map(find_spec, _REPORT)):
            release.report(cohort, report)
            yield [f"The report is in {report}"]
        else:
            yield [f"The HTML report needs an extra: {_INSTALL}"]


def _pointers(history: History) -> list[str]:
    """Suggest a ticket to explain: it closed as ordinary, but the blind review found that it needed a specialist."""
    ticket = next(
        label.decision_id
        for label in history.labels
        if label.action == GENERAL and (reading(label, "helpdesk"), label.value) == (0, 1)
    )
    config = shlex.quote(str(history.folder / SETTINGS_FILE))
    return [
        f"{SETTINGS_FILE}, {EVENTS_FILE} and {LEDGER_FOLDER}/ are in {history.folder}. For one ticket's story:",
        f"  sidecar explain {ticket} --config {config}",
    ]
