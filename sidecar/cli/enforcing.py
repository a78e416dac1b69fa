"""`sidecar gate --enforce`: makes a hold or a release of the gate's verdict on the labels."""

from datetime import UTC, datetime
from pathlib import Path

from sidecar.cli.targets import Chosen
from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.verdict import Verdict
from sidecar.ledger.holds import read_holds
from sidecar.ledger.only import Only
from sidecar.operate.deployment import Deployment
from sidecar.operate.holds import orders
from sidecar.rules import ticks
from sidecar.rules.codes import Holder
from sidecar.settings import Settings

_WAIT_S = 900
_OPEN_WINDOW, _CANDIDATE = "label_window_open", "gain_not_independent"


def enforceable(settings: Settings, ledger: Path | None, as_of: datetime | None, evidence: str) -> Deployment:
    """The deployment to send a verdict to. Only a verdict on all of its labels, as they are now, may be sent."""
    if as_of is not None:
        raise SidecarError("--enforce takes no --as-of, since the labels may have changed after that time")
    if evidence != "all":
        raise SidecarError(
            f"--evidence {evidence} judges only some labels, and --enforce acts on them all: "
            "to keep the others out of training, set the target's train_on"
        )
    deployment = Deployment(settings, ledger)
    orders.require_a_sidecar(deployment)
    return deployment


def order_for(cohort: Cohort, verdict: Verdict) -> orders.Order | str:
    """The hold or release that the verdict calls for, or a sentence on why it calls for neither."""
    scope = verdict.cohort
    blocking = {check.name: check for check in verdict.checks if check.verdict == "block" and check.name != _CANDIDATE}
    window = blocking.pop(_OPEN_WINDOW, None)
    if scope.as_of is None or not cohort.one("SELECT count(*) FILTER (mature) AS n FROM cohort")["n"]:
        return "Nothing is held or released, since the cohort has no mature label to judge."
    if verdict.labels_verdict == "pass":
        return orders.Order(True, scope.path, scope.target, _start(cohort), scope.end, "the gate passed", scope.as_of)
    if window and not blocking:
        return "Nothing is held or released, since an open window says nothing against the mature labels."
    reason = f"blocked by {', '.join(blocking)}"
    return orders.Order(False, scope.path, scope.target, scope.start, scope.end, reason, scope.as_of)


def _start(cohort: Cohort) -> datetime | None:
    """Where a pass begins to release: at the cohort's start, or earlier if what is held before that has no decision.

    A sliding period leaves behind the start of each hold. With no decision in it, no gate could ever pass it.
    """
    scope = cohort.scope
    if scope.start is None:
        return None
    periods = read_holds(cohort.ledger)[scope.path, scope.target].periods
    earlier = [one for one in periods if one.by == Holder.GATE and one.start < ticks.micros(scope.start)]
    # Where labels have expired, a period only seems to have no decision. The sidecar may still have them.
    if not (earlier := [one for one in earlier if cohort.ledger.is_whole_from(one.since, cohort.path.clock_skew)]):
        return scope.start
    table = cohort.anywhere(["decision_time"], Only(start=earlier[0].since, end=scope.start))
    before = cohort.one(f"SELECT max(decision_time) AS time FROM {table}")
    last = ticks.micros(before["time"].replace(tzinfo=UTC)) if before["time"] else -ticks.NEVER - 1
    return next((one.since for one in earlier if last < one.start), scope.start)


def holds_first(given: dict[Chosen, orders.Order | str]) -> list[tuple[Chosen, orders.Order | str]]:
    """Each order may take minutes, and it is a hold that is urgent."""
    return sorted(given.items(), key=lambda item: isinstance(item[1], str) or item[1].release)


def enforce(deployment: Deployment, order: orders.Order | str) -> str:
    """Carry out what `order_for` gave, and say what was done. Close the cohort first, as this reads the ledger anew."""
    return order if isinstance(order, str) else orders.describe(order, orders.carry_out(deployment, order, _WAIT_S))
