"""Takes the records out of the old state, which has some that the ledger does not show yet.

Those are the records of decisions with no revision, the records that still wait, and the corrections of orphans.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.source import Cut
from sidecar.rules import quarantine
from sidecar.rules.entities import DECISION, FeedState, names_in
from sidecar.rules.messages import Arrival
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.rules.resolutions import records_of


def take_state(inventory: Inventory, entities: Iterable[tuple[bytes, Any]], cut: Cut, prefix: str) -> None:
    inventory.sql("CREATE TABLE orphans (id PRIMARY KEY) WITHOUT ROWID")
    for key, state in entities:
        path, name = names_in(key)
        if isinstance(state, FeedState):
            inventory.feeds[key] = state
            continue
        decision_id, own_case = (name, state.own_case) if key[0] == DECISION else (None, None)
        for stored in records_of(state):
            if isinstance(source := (origin := stored.origin).source, int):
                origin = replace(origin, source=f"{prefix}.{NATIVE_TOPICS[source]}")
            arrival = Arrival(stored.recorded, origin, b"", path, decision_id, stored.record, 0, own_case)
            inventory.add_stored(arrival, Found.STATE, left=cut.leaves(origin))
            if stored.reason or stored.dismissed:
                inventory.sql("REPLACE INTO orphans VALUES (?)", quarantine.record_id(path, decision_id, stored))
