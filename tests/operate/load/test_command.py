"""`sidecar load` as a user runs it, against an embedded sidecar."""

import json

import pytest

from sidecar.errors import SidecarError
from sidecar.operate import vouch
from sidecar.operate.load.completeness import Completeness
from sidecar.operate.load.reading import Reading
from sidecar.operate.load.scratch import scratch_folder
from sidecar.settings import parse_settings
from tests.operate.load.cards import NOW, SETTINGS, chargeback, day, payment
from tests.runtime.replay.files import write

MAPPED = (
    SETTINGS
    + """
[[inputs.disputes.records]]
type = "outcome"
where = { column = "status", one_of = ["lost"] }
path = "cards"
target = "fraud"
source = "chargebacks"
value = 1
decision_id = { column = "payment" }
event_time = { column = "at" }
"""
)
HEADER = "payment,at,status\n"
SPAN = ("--complete", "chargebacks", "--from", day(-200, NOW).isoformat(), "--to", NOW.isoformat())


def row(name, days, status="lost"):
    return f"{name},{day(days, NOW).isoformat()},{status}\n"


def objection(folder, table, *native):
    settings, disputes = parse_settings(MAPPED), folder / "disputes.csv"
    check = Completeness(settings, vouch.Claim(None, "chargebacks", day(-200, NOW), NOW, "test"))
    files = [(write(folder / "native.jsonl", payment("a", NOW), *native), None)]
    if table is not None:
        disputes.write_text(table)
        files.append((disputes, "disputes"))
    reading = Reading(settings, [check])
    assert list(reading.noted(reading.items(files)))
    return check.objection()


@pytest.mark.parametrize(
    ("table", "native", "says"),
    [
        (HEADER + row("a", -5) + row("b", -5, "won"), [], None),
        (HEADER, [], None),
        (HEADER + row("a", -5), [payment("b", "no time")], None),
        (HEADER + row("a", -5) + "b,soon,lost\n", [], "disputes.csv, line 3"),
        (HEADER + row("a", -5), [b"{"], "native.jsonl, line 2"),
        (HEADER + row("a", -5), [chargeback("a", NOW, target="frod")], "no target"),
        (HEADER + row("a", -5), [chargeback("a", NOW, path="crads")], "no path"),
        (HEADER + row("a", -5), [chargeback("a", NOW, value="maybe")], "binary"),
        ("", [], "has no bytes"),
        (None, [], "none of its outcomes"),
        (HEADER + row("a", -5, "LOST!"), [], "none of its outcomes"),
        (HEADER + row("a", -300), [], "none of its outcomes"),
    ],
    ids=lambda _: "",
)
def test_a_source_is_vouched_for_only_if_its_files_look_whole(tmp_path, table, native, says):
    found = objection(tmp_path, table, *native)
    assert says in found if says else found is None


def test_the_scratch_folder_of_a_killed_command_is_deleted_and_one_in_use_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (left := tmp_path / "sidecar-load-left").mkdir()
    (left / "run-1").touch()
    with scratch_folder() as first:
        (first / "run-1").touch()
        with scratch_folder():
            assert (first / "run-1").exists() and not left.exists()
    assert not list(tmp_path.iterdir())


def test_history_is_loaded_mended_and_vouched_for(running, tmp_path):
    sidecar = running(MAPPED)
    payments = write(tmp_path / "payments.jsonl", *(payment(name, day(-180, NOW)) for name in "abc"))
    (disputes := tmp_path / "disputes.csv").write_text(HEADER + row("a", -170) + row("c", -170, "won") + ",,lost\n")
    words = ("load", payments, "--input", "disputes", disputes, *SPAN)

    with pytest.raises(SidecarError, match="nothing was sent, since no row can be used"):
        sidecar.invoke("load", write(tmp_path / "other.jsonl", {"payment": "a"}))
    result = sidecar.invoke(*words)
    assert result.exit_code == 1
    assert result.output.startswith(
        "Read 5 records: 4 accepted, 0 duplicates, 1 refused.\nInput disputes left out 1 of"
    )
    assert "Did not vouch for chargebacks on path cards" in result.output
    assert sidecar.labels() == dict.fromkeys("abc")

    disputes.write_text(HEADER + row("a", -170) + row("c", -170, "won") + row("b", -160))
    found = json.loads(sidecar.text(*words, "--json"))
    assert [found[name] for name in ("accepted", "duplicate", "refused", "filtered")] == [1, 4, 0, 1]
    assert [sidecar.values(name) for name in "abc"] == [{1}, {1}, {0}]
    assert sidecar.json("status")["loads"] == []
