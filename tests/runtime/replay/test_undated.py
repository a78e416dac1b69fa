"""A line with no usable time borrows another's. Its label must be in doubt wherever that puts the line."""

import pytest

from tests.rules.desk import SILENT, at, settings_text
from tests.runtime.replay.files import decision, labels, outcome, read, run

SETTINGS = settings_text(path="requires = []", reopened=SILENT + ', max_pause = "2d"')
HEARTBEATS = [
    {"type": "heartbeat", "path": "support", "source": "reopened", "event_time": at(days=day)} for day in range(300)
]


@pytest.mark.parametrize("ids", [{}, {"decision_id": None, "case_id": "c"}], ids=["decision", "case"])
@pytest.mark.parametrize("time", ["2025-07-01 00:00:00", "2062-07-01T00:00:00Z"])
@pytest.mark.parametrize("neighbour", [0, 290], ids=["long before", "long after"])
def test_an_undated_outcome_leaves_no_false_silence(tmp_path, neighbour, time, ids):
    outcomes = [outcome("other", at(days=neighbour)), outcome("d1", time, source="reopened") | ids]
    decisions = [decision("d1", at(days=120), case_id="c"), decision("d2", at(days=120))]
    summary = run(tmp_path, decisions, HEARTBEATS, outcomes, settings=SETTINGS)
    assert {name: label["gaps"] for name, label in labels(tmp_path).items()} == {"d1": ["unusable_record"], "d2": []}
    assert [label["decision_id"] for label in read(tmp_path, "labels") if label["value"] == 0] == ["d2"]
    assert "304 records: 303 accepted, 0 duplicates, 1 refused" in summary.text()
