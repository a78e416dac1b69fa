"""Sends a hold or a release, and sees it through for the labels that the sidecar has forgotten."""

import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger import Ledger
from sidecar.ledger.holds import HoldHistory, Misplaced, read_holds
from sidecar.operate import text
from sidecar.operate.deployment import Deployment
from sidecar.operate.holds import listing
from sidecar.rules import holds, limits
from sidecar.rules.codes import Holder
from sidecar.rules.ledger import to_json
from sidecar.rules.originals import written_out
from sidecar.rules.records import Hold, Release
from sidecar.terminal import counted

_ROUNDS = 3
_BYTES_AT_ONCE = 8 << 20


class Order(Struct):
    """What to hold or release. `as_of` is that of the gate's verdict, and None for an operator's order."""

    release: bool
    path: str
    target: str
    since: datetime | None
    until: datetime | None
    reason: str
    as_of: datetime | None = None

    def record(self) -> Hold | Release:
        by = Holder.OPERATOR if self.as_of is None else Holder.GATE
        fields = self.target, self.since, self.until, by, self.as_of, self.reason[: limits.REASON_CHARACTERS]
        return (Release if self.release else Hold)(datetime.now(UTC), uuid.uuid4().hex, *fields)


class Done(Struct):
    changed: bool = False
    """Whether the order placed, widened or lifted a hold."""
    holds: list[listing.Held] = []
    """Those of the target that are now in force."""
    forgotten_retracted: int = 0
    forgotten_restored: int = 0
    too_large: list[str] = []
    """The decisions whose forgotten labels are over the limit of a record, and so cannot be put back."""


def require_a_sidecar(deployment: Deployment) -> None:
    if not deployment.has_state:
        raise SidecarError(
            f"{deployment.folder} is a replayed folder or an archive, and no sidecar is there to hold its labels: "
            "train on `sidecar export`, which refuses what the gate blocks"
        )
    deployment.require_this_ledger()


def carry_out(deployment: Deployment, order: Order, wait_s: float) -> Done:
    """Return once the training stream follows the holds. Running it again finishes a run that was interrupted."""
    record, name, done = order.record(), (order.path, order.target), Done()
    path, sent = deployment.settings.rulebook().paths[order.path], set[str]()
    deployment.submit([written_out(order.path, None, record)])
    for rounds_left in reversed(range(_ROUNDS + 1)):
        with _settled(deployment, order.path, record, wait_s) as ledger:
            history = read_holds(ledger)[name]
            done.changed = any(one.event_id == record.event_id for one in history.orders)
            done.holds = [listing.Held.of(*name, period) for period in history.periods]
            if not history.orders:
                break
            misplaced = Misplaced(ledger, path, order.target, history)
            found = {*misplaced.to_retract, *misplaced.to_restore}.difference(done.too_large)
            # While traffic flows, a few labels are always on their way. Only one that is found twice has been missed.
            if not (missed := found & sent if sent else found):
                break
            if not rounds_left:
                raise SidecarError(
                    f"the holds are in force, but the training stream does not yet follow them for "
                    f"{counted(len(missed), 'label')}, such as that of {min(missed)!r}: run this command again"
                )
            if not sent:
                done.forgotten_retracted, done.forgotten_restored = len(misplaced.to_retract), len(misplaced.to_restore)
            _send(deployment, _corrections(ledger, order, misplaced, done))
            sent = missed
    done.forgotten_restored = max(0, done.forgotten_restored - len(done.too_large))
    return done


def _settled(deployment: Deployment, path: str, record: Hold | Release, wait_s: float) -> Ledger:
    """The ledger, once the sidecar has carried out the order and swept its state."""
    deadline = time.monotonic() + wait_s
    while deployment.catches_up(deadline - time.monotonic(), swept=True):
        ledger = deployment.ledger()
        if _is_carried_out(record, read_holds(ledger)[path, record.target]):
            return ledger
        ledger.close()
        if time.monotonic() > deadline:
            break
        time.sleep(1)
    raise SidecarError(
        f"the {'hold' if type(record) is Hold else 'release'} is stored, and has not taken full effect after "
        f"{wait_s:g} s: see `sidecar status` and `sidecar quarantine list`, then run this command again, since only "
        "it can move the labels that the sidecar has forgotten"
    )


def _is_carried_out(record: Hold | Release, history: HoldHistory) -> bool:
    """The journal has only the orders that changed something."""
    is_listed = any(one.event_id == record.event_id for one in history.orders)
    return is_listed or holds.after(history.periods, record) == history.periods


def _corrections(ledger: Ledger, order: Order, misplaced: Misplaced, done: Done) -> Iterator[bytes]:
    """The records that mend the training stream. A label that is too large for one is noted in `done` instead."""
    common = {"path": order.path, "event_time": datetime.now(UTC)}
    for name, decided in misplaced.to_retract.items():
        yield to_json(
            {"type": "retraction", "decision_id": name, "target": order.target, "decision_time": decided} | common
        )
    for name, line in misplaced.labels_to_restore():
        fields = {"type": "restoration", "decision_id": name, "as_of": ledger.clock, "label": line.decode()}
        if len(message := to_json(fields | common)) <= limits.RECORD_BYTES:
            yield message
        elif name not in done.too_large:
            done.too_large.append(name)


def _send(deployment: Deployment, messages: Iterator[bytes]) -> None:
    batch, size = list[bytes](), 0
    for message in messages:
        batch.append(message)
        if (size := size + len(message)) > _BYTES_AT_ONCE:
            deployment.submit(batch)
            batch, size = [], 0
    if batch:
        deployment.submit(batch)


def describe(order: Order, done: Done) -> str:
    period = listing.decisions_in(order.since, order.until)
    if not order.release:
        sentences = [f"The labels of {period} are out of training."]
    elif done.changed:
        sentences = [f"Released the {'holds' if order.as_of is None else 'holds of the gate'} on {period}."]
    else:
        sentences = [f"There was no hold to release on {period}."]
    if done.forgotten_retracted:
        sentences.append(f"Took out {counted(done.forgotten_retracted, 'label')} that the sidecar had forgotten.")
    if done.forgotten_restored:
        sentences.append(f"Put back {counted(done.forgotten_restored, 'label')} that the sidecar had forgotten.")
    if done.too_large:
        sentences.append(
            f"Could not put back {counted(len(done.too_large), 'forgotten label')} of over 1 MiB, such as that of "
            f"{done.too_large[0]!r}. An export still has them."
        )
    return text.screen([*(line for one in sentences for line in text.wrapped(one, "")), *listing.lines(done.holds)])
