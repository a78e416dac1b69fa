"""Does a command's work on each chosen cohort, all from one reading of the ledger and so as of one time."""

from collections.abc import Callable
from typing import Any, TypeVar

from sidecar.cli.targets import Chosen, Results, choose
from sidecar.evidence.cohort import Cohort, open_cohort
from sidecar.evidence.gate.candidates import paths_scored_by
from sidecar.ledger import open_ledger

T = TypeVar("T")


def chosen_by(selection: dict[str, Any]) -> list[Chosen]:
    """`selection` has the arguments of `open_cohort`."""
    return choose(selection["settings"], selection["path"], selection["target"])


def for_each(results: Results[T], selection: dict[str, Any], work: Callable[[Cohort], T]) -> Results[T]:
    """Only one cohort is open at a time."""
    with open_ledger(selection["settings"], selection["ledger"]) as ledger:
        for one in results.chosen:
            own: dict[str, Any] = {"ledger": ledger, "path": one.path, "target": one.target}
            with results.attempt(one), open_cohort(**selection | own) as cohort:
                results.done[one] = work(cohort)
    return results


class Contenders:
    """`--candidate` and `--baseline`. Among several paths, they are for those on which the candidate has scored.

    If it has scored on none, as when it is misspelt, they are for all, and so every cohort is blocked.
    """

    def __init__(self, chosen: list[Chosen], candidate: str | None, baseline: str | None) -> None:
        self._paths, self._candidate, self._baseline = {one.path for one in chosen}, candidate, baseline
        self._scored: set[str] | None = None

    def of(self, cohort: Cohort) -> tuple[str | None, str | None]:
        if self._candidate and self._baseline and len(self._paths) > 1:
            if self._scored is None:
                self._scored = paths_scored_by(cohort.ledger, cohort.scope.as_of, self._candidate, self._paths)
            if self._scored and cohort.scope.path not in self._scored:
                return None, None
        return self._candidate, self._baseline
