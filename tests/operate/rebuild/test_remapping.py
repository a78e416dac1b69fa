"""A mended mapping takes the place of what the old one made, and of nothing else."""

import pytest

from sidecar.errors import SidecarError
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.operate.rebuild.ledgers import open_entries, rebuilt, says
from tests.operate.rebuild.test_run import BEATS, settings
from tests.rules.desk import at
from tests.runtime.replay.files import decision, outcome, write

MAPPING = """
[inputs.tickets]
[[inputs.tickets.records]]
type = "outcome"
path = "support"
target = "needed"
source = "helpdesk"
decision_id = { column = "ticket" }
event_time = { column = "closed" }
value = { column = "escalated" }
"""
ROWS = ["a,x,2025-03-02T00:00:00Z,1,0", "b,y,2025-03-03T00:00:00Z,1,oops", "erased,z,2025-03-04T00:00:00Z,1,0"]
MENDED = settings(more=MAPPING)


def table(file, rows):
    file.write_text("\n".join(["ticket,agent,closed,escalated,reopened", *rows]))
    return [(file, "tickets")]


def old_ledger(folder, wrong, *native):
    erasure = {"type": "erasure", "path": "support", "decision_id": "erased", "event_time": at(days=50)}
    events = write(folder / "events.jsonl", *map(decision, ["a", "b", "c", "erased"]), *BEATS, erasure, *native)
    files = [(events, None), *table(folder / "old.csv", ROWS)]
    replay(parse_settings(MENDED.replace(*wrong)), files, folder / "ledger")
    return folder / "ledger"


@pytest.mark.parametrize(
    ("wrong", "before"),
    [(('"escalated"', '"reopened"'), {"a": 0, "b": ["unusable_record"]}), (('"ticket"', '"agent"'), {"a": 0, "b": 0})],
)
def test_a_wrong_value_or_id_is_replaced_and_an_erasure_stands(tmp_path, wrong, before):
    old = old_ledger(tmp_path, wrong)
    new = rebuilt(old, MENDED, files=table(tmp_path / "copy.csv", ROWS))
    assert (says(old), says(new)) == (before | {"c": 0}, {"a": 1, "b": 1, "c": 0})
    assert open_entries(new) == []


def test_records_with_no_counterpart_need_a_choice(tmp_path):
    old = old_ledger(tmp_path, ('"escalated"', '"reopened"'), outcome("c", at(days=2)))
    files = [(tmp_path / "old.csv", "tickets")]
    with pytest.raises(SidecarError, match="1 of support / outcome / needed / helpdesk, from 2025-03-03"):
        rebuilt(old, MENDED, files=files)
    assert says(rebuilt(old, MENDED, files=files, unmatched="keep")) == {"a": 1, "b": 1, "c": 1}
    assert says(rebuilt(old, MENDED, files=files, unmatched="drop")) == {"a": 1, "b": 1, "c": 0}


def test_a_missing_file_is_noticed(tmp_path):
    old = old_ledger(tmp_path, ("", ""))
    with pytest.raises(SidecarError, match="If a file is missing"):
        rebuilt(old, MENDED, files=table(tmp_path / "part.csv", ROWS[:1]))


def test_a_refused_row_keeps_its_gap_when_another_file_has_taken_its_name(tmp_path):
    rows = [ROWS[0], "b,y,2025-03-03T00:00:00Z,oops,0"]
    events = write(tmp_path / "events.jsonl", decision("a"), decision("b"), *BEATS)
    files = table(tmp_path / "night.csv", rows)
    replay(parse_settings(MENDED), [(events, None), *files], old := tmp_path / "ledger")
    assert len(open_entries(rebuilt(old, MENDED, files=files))) == len(open_entries(old))
    table(tmp_path / "night.csv", rows[:1])
    assert says(rebuilt(old, MENDED, files=files, unmatched="keep")) == {"a": 1, "b": ["unusable_record"]}
