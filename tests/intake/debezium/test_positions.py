import pytest

from tests.intake.debezium.events import ROW, change, items, settings
from tests.intake.reading import records, refusal


def event(connector, op, position):
    return change(op, ROW, ROW) | {"source": {"connector": connector} | position}


def binlog(file, pos, row=0):
    return {"file": f"mysql-bin.{file:06}", "pos": pos, "row": row}


IN_ORDER = {
    "postgresql": [
        ("r", {"lsn": None}),
        ("r", {"lsn": 800}),
        ("u", {"lsn": 800}),
        ("r", {"lsn": None, "sequence": '["808","816"]'}),
        ("d", {"lsn": 2**62}),
    ],
    "mysql": [
        ("r", {"file": "", "pos": 0, "row": 0}),
        ("r", binlog(3, 157)),
        ("u", binlog(3, 157)),
        ("u", binlog(3, 157, 4000)),
        ("u", binlog(3, 2**32 - 1)),
        ("d", binlog(4, 4)),
        ("c", binlog(1_000_000, 4)),
    ],
    "sqlserver": [
        ("r", {"change_lsn": None, "commit_lsn": "00000027:00000758:0003"}),
        ("u", {"change_lsn": "00000027:00000758:0004"}),
        ("d", {"change_lsn": "00000027:00000758:09c4"}),
        ("c", {"change_lsn": "00000027:00000758:09c4"}),
        ("u", {"change_lsn": "00000027:000007d0:0001"}),
        ("u", {"change_lsn": "00000027:0fffffff:0001"}),
        ("u", {"change_lsn": "01000028:00000010:0001"}),
    ],
    "oracle": [("r", {"scn": "999"}), ("u", {"scn": "999"}), ("d", {"scn": "1000"})],
}


@pytest.mark.parametrize("connector", IN_ORDER)
def test_later_changes_have_higher_sequences(connector):
    found = [records(items(event(connector, *one)))[0]["sequence"] for one in IN_ORDER[connector]]
    assert found == sorted(set(found))


@pytest.mark.parametrize(
    ("connector", "position", "cause"),
    [
        ("db2", {"change_lsn": "00000027:00000758:0003"}, "cannot be put in order"),
        ("postgresql", {"lsn": None}, "missing"),
        ("mysql", {"file": "mysql-bin.000003", "pos": 157}, "missing"),
        ("sqlserver", {"change_lsn": "ffffffff:00000758:0003"}, "63 bits"),
        ("sqlserver", {"change_lsn": "00000027:ffffffff:0003"}, "63 bits"),
        ("oracle", {"scn": str(2**63)}, "63 bits"),
    ],
)
def test_a_change_that_cannot_be_ordered_needs_a_sequence_of_its_own(connector, position, cause):
    refused = refusal(items(event(connector, "u", position)))
    assert cause in refused.detail and "map sequence" in refused.detail and refused.decision_id == "9041"
    assert records(items(event(connector, "u", position), settings(sequence='{ column = "id" }')))
