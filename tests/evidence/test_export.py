import hashlib
import json

import pandas as pd
import polars as pl
import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.gate.run import CHECKS
from tests.evidence.desk import CATEGORY, REVEALING, SETTINGS, day, exported
from tests.evidence.gate.lender import sound, waiving


def test_suggestion_decision_action_and_outcome_have_their_own_columns(desk):
    desk.configure(REVEALING)
    desk.decide("007", 1, selected="general", propensity=0.25, region="north")
    desk.recommend("007", "v1", score=0.5, recommended="triage", features={"words": 3}, reasons=["long"])
    desk.send("action", decision_id="007", action="specialist", actor="kim", reason="vip", details={"a": 1})
    desk.decide("censored", selected="general")
    desk.decide("no consent", 1, consent=False)
    desk.decide("proxy")
    desk.outcome("proxy", 1, "llm")
    frame, manifest = exported(desk.replay(), "out", *waiving("nothing_to_learn", "selective_observation"))
    (row,) = frame.to_dicts()
    expected = {"decision_id": "007", "score": 0.5, "recommended": "triage", "selected": "general", "propensity": 0.25}
    expected |= {"action": "specialist", "actor": "kim", "value": 1, "attribute_region": "north"}
    assert row.items() >= (expected | {"decision_time": day(0), "observation_state": "exposed"}).items()
    assert json.loads(row["features"]) == {"words": 3}
    assert json.loads(row["actions"])[0]["details"] == {"a": 1}

    data = desk.folder / "out/labels.parquet"
    assert pd.read_parquet(data).iloc[0][list(expected)].to_dict() == expected
    assert manifest["files"][0]["sha256"] == hashlib.sha256(data.read_bytes()).hexdigest()
    assert manifest["left_out"] == {"no_value": 1, "no_consent": 1, "state": 1, "model_derived": 1}
    assert (manifest["as_of"], manifest["gate"]["verdict"]) == ("2026-03-31T00:00:00Z", "block")
    assert manifest["rules"] == [row["rules"]]
    assert manifest["policy_versions"] == [{"id": "routing", "version": "1", "digest": row["policy_digest"], "rows": 1}]


@pytest.mark.slow
def test_an_export_is_reproduced_after_corrections_and_only_an_erasure_removes_a_row(desk):
    desk.decide("censored", selected="general")
    for name in range(20):
        desk.decide(name, score=name / 20, case_id=f"case-{name // 2}")
        desk.outcome(name, name % 2, event_id="first")
    before, first = exported(desk.replay(until=15), "before")

    desk.outcome(0, 1, at=20, corrects="first")
    desk.outcome(1, None, at=20, corrects="first")
    desk.outcome(2, 1, "board", at=20)
    again, second = exported(desk.replay(), "again", "--as-of", day(15).isoformat())
    assert again.equals(before) and second == first
    now = dict(exported(desk, "now")[0].select("decision_id", "value").rows())
    assert (now["0"], "1" in now, now["2"]) == (1, False, 1)

    desk.send("erasure", 25, case_id="case-3")
    desk.send("erasure", 25, decision_id="9")
    erased, _ = exported(desk.replay(), "again", "--as-of", day(15).isoformat())
    assert erased.equals(before.filter(~pl.col("decision_id").is_in(["6", "7", "9"])))


@pytest.mark.slow
def test_a_blocked_export_writes_nothing_until_each_check_is_waived(desk):
    desk.configure(CATEGORY)
    desk.decide("old", "spam")
    desk.decide("older", "ham")
    desk.decide("censored", selected="general")
    desk.decide("unobserved")
    desk.decide("young", "ham", at=25)
    out, waive = desk.folder / "out", ["--waive", "label_window_open", "--reason", "a trial"]
    for options in ([], waive):
        refused = desk.replay().run("export", "--out", out, *options)
        assert refused.exit_code == 1 and "--waive selective_observation" in refused.output and not out.exists()
    frame, manifest = exported(desk, "out", *waive, "--waive", "selective_observation")
    assert frame.select("value", "value_text").rows() == [("spam", "spam"), ("ham", "ham")]
    assert manifest["gate"]["verdict"] == "block"
    assert manifest["waivers"] == [{"check": name, "reason": "a trial"} for name in (waive[1], "selective_observation")]


def test_an_export_of_no_rows_fails_whatever_is_waived(desk):
    desk.decide("censored", selected="general")
    refused = desk.replay().run("export", "--out", desk.folder / "out", *waiving(*CHECKS))
    assert refused.exit_code == 1 and "no rows to export" in refused.output and not (desk.folder / "out").exists()


def test_an_export_of_the_first_release_is_replaced(desk):
    sound(desk)
    (out := desk.folder / "out").mkdir()
    (out / "manifest.json").write_text('{"kind": "provenance training set", "format": 1}')
    pl.DataFrame({"value": [1.0]}).write_parquet(out / "labels.parquet")
    frame, manifest = exported(desk.replay(), "out")
    assert (frame["weight"].to_list(), manifest["format"], manifest["gate"]["verdict"]) == ([1, 1], 1, "pass")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--waive", "label_window_open"], "go together"),
        (["--waive", "everything", "--reason", "x"], "is not a check"),
        ([], "is not part of an export"),
    ],
)
def test_a_bad_request_is_refused_and_other_files_are_kept(desk, options, message):
    sound(desk)
    (desk.folder / "manifest.json").write_text("mine")
    with pytest.raises(SidecarError, match=message):
        desk.replay().run("export", "--out", desk.folder, *options)
    assert (desk.folder / "manifest.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("kind", "value", "column"), [("category", "1", pl.String), ("binary", 1, pl.Int64), ("number", 1.5, pl.Float64)]
)
def test_the_value_column_has_the_targets_type(desk, kind, value, column):
    desk.configure(CATEGORY.replace("category", kind))
    desk.decide("a", value)
    frame, manifest = exported(desk.replay(), "out", *waiving("nothing_to_learn", "settings_mismatch"))
    assert (frame["value"].to_list(), frame.schema["value"], manifest["type"]) == ([value], column, kind)
    assert desk.measure()["outcome_rate"]["value"] == (None if kind == "category" else value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "now", "odd", "fit"),
    [
        (CATEGORY, SETTINGS, "1", []),
        (SETTINGS, CATEGORY.replace("category", "binary"), 2, [0]),
        (SETTINGS, CATEGORY, 1, []),
        (CATEGORY, CATEGORY.replace('"category"', '"category"\nclasses = ["0"]'), "spam", ["0"]),
    ],
    ids=["text", "amount", "number", "class"],
)
def test_a_value_from_before_a_change_of_type_is_never_exported(desk, before, now, odd, fit):
    desk.configure(before)
    desk.decide("odd", odd)
    desk.decide("zero", type(odd)(0))
    desk.replay().configure(now)
    refused = desk.run("export", "--out", desk.folder / "out")
    assert refused.exit_code == 1 and "BLOCK  wrong_value_type" in refused.output
    assert "do not fit the target's type" in desk.measure()["notes"][0]
    if fit:
        frame, manifest = exported(desk, "out", *waiving(*CHECKS))
        assert (frame["value"].to_list(), manifest["left_out"]) == (fit, {"wrong_type": 1})
    else:
        assert "no rows to export" in refused.output
