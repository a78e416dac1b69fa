"""A sample is drawn from a running sidecar, reviewed, and loaded back."""

import csv
import time

import pytest

from sidecar.errors import SidecarError
from sidecar.rules.ledger import to_json
from tests.operate.commands import Commands
from tests.rules.desk import settings_text
from tests.runtime.replay.files import decision

SETTINGS = settings_text("requires = []", 'grace = "0s"\ntype = "binary"', window="1s")


def fill(file, *values):
    with file.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"value": value} for row, value in zip(rows, values, strict=True))
    return [row["decision_id"] for row in rows]


def review(sidecar, folder):
    """Half of six decisions are drawn, and two of the three reviews come back, one at a time."""
    file = folder / "review.csv"
    sidecar.text("sample", "--source", "blind_qa", "--size", 3, "--out", file)
    with pytest.raises(SidecarError, match="no row has its `value`"):
        sidecar.invoke("load", file)
    fill(file, "yes", "maybe", "")
    with pytest.raises(SidecarError, match=r"nothing was sent.*review.csv, line 3"):
        sidecar.invoke("load", file)
    (other := folder / "events.jsonl").write_bytes(to_json(decision("x", time.time())))
    with pytest.raises(SidecarError, match="apart from others"):
        sidecar.invoke("load", file, other)

    fill(file, "yes", "", "")
    assert sidecar.json("load", file) == {"reviews": 1, "in_ledger": True}
    first, second, _ = fill(file, "yes", "no", "")
    assert sidecar.text("load", file) == "Sent 2 reviews.\n"
    found = sidecar.json("measure")
    assert [(one["size"], one["returned"]) for one in found["sampling"]["draws"]] == [(3, 2)]
    assert found["feedback_sensitivity"]["independent_only"]["outcome_rate"]["denominator"] == 6
    assert sidecar.open_reasons() == {}
    return {first: 1, second: 0}


def test_embedded(running, tmp_path):
    sidecar = running(SETTINGS)
    sidecar.send(*(decision(number, time.time() - 60) for number in "abcdef"))
    expected = review(sidecar, tmp_path)
    assert sidecar.labels() == dict.fromkeys("abcdef") | expected
    assert len(sidecar.journal("draw")) == 1


def test_on_kafka(deploy, tmp_path):
    with deploy(SETTINGS) as live:
        live.start_worker()
        live.catch_up()
        for number in "abcdef":
            live.send(decision(number, time.time() - 60))
        live.catch_up()
        expected = review(Commands(live.config, environment=live.environment), tmp_path)
        reviewed = {key[1]: label for key, label in live.labels().items() if label["value"] is not None}
        assert {name: label["value"] for name, label in reviewed.items()} == expected
        assert {label["readings"][0]["sample_probability"] for label in reviewed.values()} == {0.5}
        assert [entry["type"] for entry in live.records("journal")] == ["draw"]
