"""The commands that read the state from outside the engine find the dictionaries too."""

import sqlite3
from contextlib import closing

import pytest

from sidecar.join.stores import sqlite
from sidecar.join.values.layout import dictionary_needed
from sidecar.operate.deployment import Deployment
from sidecar.operate.lookup.finder import StateFinder
from sidecar.rules.entities import case_key, decision_key
from sidecar.runtime.embedded.storage import STATE
from sidecar.runtime.http.lookups import Code, NoAnswer
from tests.join.values.shop import SETTINGS, orders
from tests.operate.rebuild.ledgers import differences, rebuilt
from tests.runtime.embedded.desk import Desk


def test_lookups_explain_and_rebuild(tmp_path):
    records = list(orders(range(250)))
    decision_id, case_id = records[-1]["decision_id"], records[-1]["case_id"]
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(*records)
        desk.wait(minutes=1)
    keys = [decision_key("orders", decision_id), case_key("orders", case_id)]
    dictionaries = list(map(dictionary_needed, sqlite.peek(desk.folder / STATE, keys)))
    assert all(dictionaries)

    finder = StateFinder(desk.settings)
    (found,) = finder.case("orders", case_id, None, 10).decisions
    assert found == finder.decision("orders", decision_id)
    assert found.labels[0].label.recommendation.features == records[-4]["features"]
    (state,) = Deployment(desk.settings, None).states([("orders", decision_id)]).values()
    assert state.membership.case_id == case_id
    assert differences(desk.folder, rebuilt(desk.folder, SETTINGS)) == []

    with closing(sqlite3.connect(desk.folder / STATE)) as db, db:
        db.execute("DELETE FROM state WHERE key = ?", dictionaries[:1])
    with pytest.raises(NoAnswer, match=r"dictionary .* is missing") as raised:
        finder.decision("orders", decision_id)
    assert raised.value.code == Code.UNAVAILABLE
