"""A ledger in which ids came back must read just like one in which the later decisions had ids of their own."""

import json
import random

import pytest

from tests.evidence.desk import FORGETFUL, SETTINGS, Desk, day, exported
from tests.evidence.gate.lender import waiving

pytestmark = pytest.mark.slow


def two_seasons(folder, later_prefix):
    folder.mkdir()
    desk, chance = Desk(folder, FORGETFUL), random.Random(1)
    for at, prefix in ((0, ""), (20, later_prefix)):
        for number in range(100):
            name, value, region = f"{prefix}{number}", chance.randrange(2), chance.choice(["north", "south"])
            desk.decide(name, value, at=at, region=region, case_id=f"case-{at}-{number}")
            desk.recommend(name, "v1", at, score=chance.random(), features={"words": chance.random()})
            desk.recommend(name, "v2", at, score=(value + chance.random()) / 2, shadow=True)
            desk.recommend(name, "v1", at, score=chance.random(), shadow=True, variant="twin:region")
            desk.outcome(name, value, "blind", at + 1)
    return desk.replay(40)


@pytest.fixture(scope="module")
def desks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seasons")
    return two_seasons(folder / "reused", ""), two_seasons(folder / "fresh", "new-")


@pytest.mark.parametrize(
    "command", [["measure"], ["gate", "--candidate", "v2", "--baseline", "v1"], ["audit", "--by", "region"]]
)
def test_every_figure_counts_both_decisions(desks, command):
    reused, fresh = (
        json.loads(desk.run(*command, "--json").output, parse_float=lambda number: round(float(number), 8))
        for desk in desks
    )
    assert reused == fresh
    assert sum(one["decisions"] for one in reused.get("groups", [reused])) == 200


def test_an_export_tells_them_apart_by_decision_time(desks):
    frame, _ = exported(desks[0], "out", *waiving("settings_mismatch"))
    assert frame.height == frame.select("decision_id", "decision_time").n_unique() == 200
    assert desks[0].measure(end=day(10))["decisions"] == desks[0].measure(as_of=day(19))["decisions"] == 100
    assert desks[0].measure(as_of=day(25))["states"]["immature"] == 100


def test_a_decision_whose_time_changes_is_one_and_so_is_one_that_was_taken_in_twice(desk):
    desk.configure(SETTINGS)
    desk.recommend("a", "v1", score=0.5)
    desk.decide("a", 1, at=2)
    assert desk.replay().measure()["decisions"] == 1
    labels = desk.ledger / "labels.jsonl"
    again = [json.loads(line) for line in labels.read_text().splitlines()]
    again = [one | {"recorded_time": day(20 + one["revision"]).isoformat()} for one in again]
    labels.write_text(labels.read_text() + "".join(json.dumps(one) + "\n" for one in again))
    (desk.ledger / "ledger.json").unlink()
    assert desk.measure()["decisions"] == 1
