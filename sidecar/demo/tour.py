"""The text that `sidecar demo` prints."""

import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from sidecar.demo.desk import GENERAL
from sidecar.demo.history import FIRST_PERIOD, SETTINGS_FILE, History, reading, simulate

REPORT_FILE = "report.html"
_REPORT = ("jinja2", "matplotlib", "networkx")
_INSTALL = "pip install 'provenance-sidecar[all]'"


def tour(folder: Path) -> Iterator[list[str]]:
    """Yield each paragraph as soon as it is known."""
    history = simulate(folder)
    report = folder / REPORT_FILE
    report.unlink(missing_ok=True)
    yield ["A simulated support desk, where the truth is known. Which tickets need a specialist?", ""]
    if not history.candidates:
        yield [*_pointers(history), f"The sample, the release gate and the HTML report need an extra: {_INSTALL}"]
        return

    from sidecar.demo import lesson, release

    with release.cohort_of(history, FIRST_PERIOD) as cohort:
        yield [*lesson.comparison(history, cohort), ""]
        yield [*release.of_labels(cohort), ""]
    with release.cohort_of(history, history.trial) as cohort:
        yield [*release.of_candidates(cohort), ""]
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
        if label.action == GENERAL
        and (reading(label, "helpdesk"), label.value) == (0, 1)
        and history.tickets[label.decision_id].needs_specialist
    )
    config = shlex.quote(str(history.folder / SETTINGS_FILE))
    return [
        f"The settings, the records and their ledger are in {history.folder}. For one ticket's story:",
        f"  sidecar explain {ticket} --config {config}",
    ]
