"""Draw a sample, fill it in as a reviewer would, read it back, and compare the figures with the truth."""

import csv
import json
import random
from collections import Counter
from itertools import pairwise

import pytest

from sidecar.evidence.sample.allocation import allocate, allocate_for_margin, margin_of
from sidecar.evidence.sample.strata import Stratum
from sidecar.runtime.replay.run import replay
from tests.evidence.desk import FORGETFUL, SETTINGS, Desk, day


def biased_desk(folder, count=400):
    """A fifth of the tickets have high scores, and nearly all of those need a specialist. The desk always says no."""
    desk, rng = Desk(folder), random.Random(1)
    desk.truth = {}
    for number in range(count):
        high = number % 5 == 0
        desk.truth[str(number)] = int(rng.random() < (0.9 if high else 0.1))
        selected = "specialist" if high or number % 2 else "general"
        desk.decide(number, 0, at=number / count * 4, score=0.875 if high else 0.125, selected=selected, region="north")
    return desk.replay()


def draw(desk, *options, name="sample.csv"):
    result = desk.run("sample", "--source", "blind", "--out", desk.folder / name, "--json", *options)
    assert result.exit_code == 0, result.exception or result.output
    with (desk.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return json.loads(result.stdout), list(csv.DictReader(file))


def refusal(desk, *options):
    with pytest.raises(Exception, match=r".") as caught:
        desk.run("sample", "--out", desk.folder / "refused.csv", *options)
    assert not (desk.folder / "refused.csv").exists()
    return str(caught.value)


def read_back(desk, *tables, delimiter=","):
    files = [(desk.folder / "events.jsonl", None)]
    for number, rows in enumerate(tables):
        with (file := desk.folder / f"reviews-{number}.csv").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]), delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)
        files.append((file, None))
    replay(desk.settings, files, desk.ledger, day(30))


def reviewed(desk, rows):
    return [row | {"value": desk.truth[row["decision_id"]]} for row in rows]


def weights(desk):
    with desk.cohort() as cohort:
        rows = cohort.rows("SELECT decision_id, independent_weight FROM cohort WHERE independent IS NOT NULL")
    return {int(row["decision_id"]): row["independent_weight"] for row in rows}


def stream(desk, name):
    return [json.loads(line) for line in (desk.ledger / f"{name}.jsonl").read_text().splitlines()]


@pytest.fixture
def desk(tmp_path):
    return biased_desk(tmp_path)


def test_a_reviewed_sample_recovers_the_true_rate(desk):
    sample, rows = draw(desk, "--size", 160)
    assert (len(rows), sample["population"]) == (160, 400)
    assert {row["decision_id"] for row in rows if int(row["decision_id"]) % 10 in (2, 4, 6, 8)}, "none was censored"
    read_back(desk, reviewed(desk, rows))

    found, truth = desk.measure(), sum(desk.truth.values()) / 400
    for rate in (found["corrected_outcome_rate"], found["feedback_sensitivity"]["independent_only"]["outcome_rate"]):
        assert 0.1 < rate["low"] < truth < rate["high"]
    assert sum(weights(desk).values()) == pytest.approx(400)
    drawn = [entry["definition"] for entry in stream(desk, "journal") if entry["type"] == "draw"]
    assert sorted((one["population"], one["size"]) for one in drawn) == sorted(
        (one["population"], one["size"]) for one in sample["strata"]
    )
    assert stream(desk, "quarantine") == []


def test_the_file_is_blind_shuffled_and_the_same_for_the_same_seed(desk):
    _, rows = draw(desk, "--size", 100, "--context", "region")
    assert list(rows[0]) == ["decision_id", "case_id", "decision_time", "attributes.region", "value", "review_key"]
    assert {(row["attributes.region"], row["value"]) for row in rows} == {("north", "")}
    high = [int(row["decision_id"]) % 5 == 0 for row in rows]
    assert sum(a != b for a, b in pairwise(high)) > 15
    keys = [row["review_key"] for row in rows if len(row["decision_id"]) == 3]
    assert len(set(map(len, keys))) == 1
    assert max(Counter(key[at : at + 6] for key in keys for at in range(2, len(key) - 6)).values()) == 1

    assert draw(desk, "--size", 100, "--context", "region", name="again.csv")[1] == rows
    other = draw(desk, "--size", 100, "--seed", 1, name="other.csv")[1]
    assert {row["decision_id"] for row in other} != {row["decision_id"] for row in rows}
    with pytest.raises(Exception, match="File exists"):
        draw(desk, "--size", 100)


def test_reviews_that_never_come_back_are_counted_and_their_stratum_keeps_its_weight(desk):
    rows = reviewed(desk, draw(desk, "--size", 160, "--by", "score_band")[1])
    high = [row for row in rows if int(row["decision_id"]) % 5 == 0]
    for row in high[:10]:
        row["value"] = ""
    read_back(desk, [row for row in rows if row not in high[10:20]])
    assert sum(weight for number, weight in weights(desk).items() if number % 5 == 0) == pytest.approx(80)
    found = desk.measure()
    assert [(one["size"], one["returned"]) for one in found["sampling"]["draws"]] == [(160, 140)]
    assert any("20 of 160 drawn reviews have not come back" in note for note in found["notes"])

    read_back(desk, [row for row in rows if row not in high])
    found = desk.measure()
    assert found["sampling"]["unrepresented"] == 0.2
    assert found["corrected_outcome_rate"]["value"] is None


def test_a_period_that_is_sampled_twice_counts_once(desk):
    whole = draw(desk, "--size", 400)[1]
    half = draw(desk, "--size", 200, "--from", day(2).isoformat(), name="half.csv")[1]
    read_back(desk, reviewed(desk, whole), reviewed(desk, half))
    assert list(weights(desk).values()) == pytest.approx([1] * 400)

    read_back(desk, reviewed(desk, half))
    assert desk.measure()["corrected_outcome_rate"]["value"] is None
    assert desk.measure(start=day(2))["corrected_outcome_rate"]["value"] is not None


def test_a_spreadsheet_runs_no_formula_and_may_reformat_the_ids(tmp_path):
    desk = Desk(tmp_path)
    saved_as = {"007": "7", "123456789012345678": "1,23457E+17", "'=1+1": "=1+1", "Zoë": "Zoë", "'-5": "-5"}
    for name in saved_as:
        desk.decide(name.removeprefix("'"))
        desk.recommend(name.removeprefix("'"), "v1", features={"subject": "@SUM(A1)", "amount": -2})
    _, rows = draw(desk.replay(), "--size", 5, "--context", "subject,features.amount")
    assert {row["decision_id"] for row in rows} == set(saved_as)
    assert {(row["features.subject"], row["features.amount"]) for row in rows} == {("'@SUM(A1)", "-2")}

    saved = [
        {"Decision ID": saved_as[row["decision_id"]], "VALUE": "1,0", "Review Key": row["review_key"]} for row in rows
    ]
    read_back(desk, saved, delimiter=";")
    labels = {label["decision_id"]: (label["source"], label["value"]) for label in stream(desk, "labels")}
    assert labels == {name.removeprefix("'"): ("blind", 1) for name in saved_as}


def test_a_key_that_was_changed_or_moved_to_another_row_gives_no_label(desk):
    first, second, third = reviewed(desk, draw(desk, "--size", 3)[1])
    first["review_key"], third["review_key"] = second["review_key"], third["review_key"][:-8]
    read_back(desk, [first, second, third])
    assert list(weights(desk)) == [int(second["decision_id"])]
    moved, changed = (entry["detail"] for entry in stream(desk, "quarantine"))
    assert "another decision_id" in moved and "was changed" in changed


def test_nobody_who_withheld_consent_is_drawn(tmp_path):
    desk = Desk(tmp_path)
    desk.decide("agreed")
    desk.decide("refused", consent=False)
    assert [row["decision_id"] for row in draw(desk.replay(), "--size", 5)[1]] == ["agreed"]


@pytest.mark.parametrize(
    ("settings", "options", "saying"),
    [
        (SETTINGS, ["--source", "helpdesk"], "use blind, board"),
        (SETTINGS.replace(", windowed = false", ""), [], "windowed = false"),
        (FORGETFUL, [], "draw with --from 2026-03-20T23:00:00Z"),
        (SETTINGS, ["--context", "score"], "cannot show score"),
        (SETTINGS, ["--by", "colour"], "use score_band, action, overridden, region"),
        (SETTINGS, ["--size", 1], "each of the 2 strata needs a review"),
        (SETTINGS, ["--from", day(9).isoformat()], "no decision to draw"),
    ],
)
def test_a_sample_whose_reviews_would_be_wasted_is_not_drawn(tmp_path, settings, options, saying):
    desk = Desk(tmp_path, settings)
    desk.decide("a", score=0.1)
    desk.decide("b", score=0.9)
    assert saying in refusal(desk.replay(), "--source", "blind", "--size", 2, *options)


def test_a_plan_gives_the_textbook_size_and_fewer_once_reviews_show_the_rates(desk):
    strata = [Stratum({}, 1_000_000, 0.5)]
    allocate_for_margin(strata, 0.03)
    assert strata[0].size == 1068

    def planned():
        return json.loads(desk.run("sample", "--plan", "--margin", 0.06, "--json").stdout)

    before = planned()
    assert (before["size"], before["file"], len(before["strata"])) == (267, None, 3)
    read_back(desk, reviewed(desk, draw(desk, "--size", 200)[1]))
    assert planned()["size"] < 200 and planned()["margin"] <= 0.06


def test_rare_strata_get_enough_reviews_and_the_rest_follow_neyman():
    strata = [Stratum({}, 100_000, 0.5), Stratum({}, 100_000, 0.25), Stratum({}, 200, 0.5), Stratum({}, 4, 0.5)]
    allocate(strata, 934)
    assert [one.size for one in strata] == [600, 300, 30, 4]
    assert margin_of(strata) == pytest.approx(0.02448, abs=1e-4)
