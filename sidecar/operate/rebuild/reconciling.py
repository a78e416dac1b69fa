"""Settles the records that were found in several places, or that have left every label."""

from msgspec.structs import replace

from sidecar.operate.rebuild.from_quarantine import UNPLACED
from sidecar.operate.rebuild.inventory import Found, Inventory, decode, encode
from sidecar.operate.rebuild.steps import Doubt, Lack
from sidecar.rules import admission, quarantine, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival
from sidecar.rules.records import Outcome, digest, moment

_SECOND_US = 1_000_000


def reconcile(inventory: Inventory) -> None:
    inventory.sql("CREATE INDEX by_holder ON steps (holder, name) WHERE holder NOT NULL")
    inventory.sql("CREATE INDEX decisions_by_holder ON decisions (holder)")
    inventory.sql("CREATE INDEX decisions_by_case ON decisions (case_holder)")
    inventory.sql("CREATE TABLE dropped (step INTEGER PRIMARY KEY)")
    _settle_earlier_outcomes(inventory)
    _drop(inventory)
    # A label or the state knows when a record came, which its entry does not.
    inventory.sql(
        f"""INSERT INTO dropped SELECT rowid FROM steps AS entry WHERE opened NOT NULL AND EXISTS (
                SELECT 1 FROM steps WHERE holder = entry.holder AND name IS entry.name AND digest = entry.digest
                AND found <= {Found.INPUT}
                AND (entry.reason IS NULL OR time BETWEEN entry.time - {_SECOND_US} AND entry.opened))"""
    )
    _drop(inventory)
    _settle_lone_conflicts(inventory)
    _settle_orphans(inventory)
    _drop(inventory)


def _drop(inventory: Inventory) -> None:
    inventory.sql("DELETE FROM steps WHERE rowid IN dropped")
    inventory.sql("DELETE FROM dropped")


def _settle_earlier_outcomes(inventory: Inventory) -> None:
    """An outcome that left a label may have been replaced, orphaned, renamed, or taken by a decision with no revision.

    In the last case a replay that lacks that decision would leave it on the wrong label.
    """
    query = f"SELECT rowid, holder, name, digest, body FROM steps WHERE found = {Found.EARLIER_REVISION}"
    for row, holder, name, own_digest, body in inventory.sql(query):
        arrival, outcome = _outcome_in(body)
        others = inventory.sql(
            "SELECT found, digest, body FROM steps WHERE holder = ? AND name = ? AND found != ?",
            *(holder, name, Found.EARLIER_REVISION),
        ).fetchall()
        same = {found for found, other_digest, _ in others if other_digest == own_digest}
        versions = [_outcome_in(other) for _, _, other in others]
        is_replaced = any(moment(other)[1] > moment(outcome)[1] for _, other in versions)
        is_shown = bool(same - {Found.QUARANTINE}) or any(other.recorded == arrival.recorded for other, _ in versions)
        if same == {Found.QUARANTINE} or (is_replaced and not same):
            continue
        if outcome.corrects and not is_shown and _has_entry(inventory, holder):
            continue
        inventory.sql("INSERT INTO dropped VALUES (?)", row)
        if not is_shown and arrival.path not in inventory.unchanged:
            inventory.add(_doubt(arrival, outcome, Lack.MOVED))


def _settle_lone_conflicts(inventory: Inventory) -> None:
    """A record that lost a conflict must not stand now for want of the winner, which may be erased or still waiting."""
    query = """SELECT rowid, body FROM steps AS loser WHERE reason = ?1 AND NOT EXISTS (
                   SELECT 1 FROM steps WHERE holder = loser.holder AND name IS loser.name AND kind = loser.kind
                   AND reason IS NOT ?1)"""
    for row, body in inventory.sql(query, Reason.CONFLICT):
        arrival = decode(body)
        assert type(arrival) is Arrival
        _leave_in_quarantine(inventory, row, arrival, Reason.CONFLICT)
        if type(arrival.record) is Outcome and arrival.path not in inventory.unchanged:
            inventory.add(replace(_doubt(arrival, arrival.record, Lack.ORIGINAL), if_open=True))


def _settle_orphans(inventory: Inventory) -> None:
    """An orphan that is known only from its entry may join a label now. Under the same rules it must not."""
    query = "SELECT rowid, holder, reason, opened, body FROM steps WHERE name NOT NULL AND reason IN (?, ?, ?)"
    for row, holder, reason, opened, body in inventory.sql(query, Reason.NO_DECISION, *UNPLACED):
        arrival, outcome = _outcome_in(body)
        if (path := inventory.rules.paths.get(arrival.path)) is None:
            continue
        if path.name not in inventory.unchanged:
            if outcome.event_id is not None and (path.name, path.source_name(outcome.source)) in inventory.correcting:
                inventory.add(_doubt(arrival, outcome, Lack.CORRECTION, digest(outcome)))
        elif (
            arrival.decision_id is None
            and inventory.sql("SELECT 1 FROM bereft WHERE case_holder = ?", holder).fetchone()
        ):
            # Its owner may have been erased, and the decision before that must not inherit it.
            _leave_in_quarantine(inventory, row, arrival, Reason(reason))
        elif arrival.decision_id is None:
            # An entry may be dated by the forgetting of one of the case's decisions, which its orphan came after.
            last = "SELECT max(kept_until) / 2 + 1 FROM decisions WHERE case_holder = ? AND kept_until / 2 <= ?"
            if (time := inventory.sql(last, holder, opened).fetchone()[0]) and time > ticks.micros(arrival.recorded):
                arrival.recorded = ticks.from_micros(min(time, opened))
                inventory.sql(
                    "UPDATE steps SET time = ?, body = ? WHERE rowid = ?", min(time, opened), encode(arrival), row
                )
            inventory.add(_doubt(arrival, outcome, Lack.OWNER, digest(outcome)))


def _leave_in_quarantine(inventory: Inventory, row: int, arrival: Arrival, reason: Reason) -> None:
    inventory.sql("INSERT INTO dropped VALUES (?)", row)
    inventory.add(admission.refusal(arrival, reason, quarantine.RECORDS[reason]), Found.QUARANTINE)


def _has_entry(inventory: Inventory, holder: bytes) -> bool:
    return bool(inventory.sql("SELECT 1 FROM steps WHERE holder = ? AND opened NOT NULL", holder).fetchone())


def _outcome_in(body: bytes) -> tuple[Arrival, Outcome]:
    arrival = decode(body)
    assert type(arrival) is Arrival and type(arrival.record) is Outcome
    return arrival, arrival.record


def _doubt(arrival: Arrival, outcome: Outcome, lack: Lack, if_joined: int | None = None) -> Doubt:
    return Doubt(
        recorded=arrival.recorded,
        path=arrival.path,
        decision_id=arrival.decision_id,
        case_id=outcome.case_id,
        target=outcome.target,
        lack=lack,
        if_joined=if_joined,
    )
