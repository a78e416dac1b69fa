import pytest

from sidecar.errors import SidecarError
from tests.rules.desk import SILENT, at, settings_text
from tests.runtime.replay.files import decision, outcome

CHURN = '[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"'
LETTER = decision("d1", at(hours=1), type="action", action="send_letter")


def test_a_timeline_from_recommendation_to_correction(replayed):
    sidecar = replayed(
        decision("d1", type="recommendation", model="router", model_version="v1", score=0.2, case_id="c"),
        decision("d1", selected="general_queue", policy_id="routing", policy_version="2"),
        decision("d1", at(hours=1), type="action", action="specialist", actor="ana", reason="vip"),
        outcome("d1", at(days=2), event_id="o", recorded_time=at(days=5)),
        outcome(None, at(days=15), case_id="c", source="survey", value=2),
        outcome("d1", at(days=16), value=0, corrects="o"),
        settings=settings_text('requires = ["action"]'),
    )
    assert [" ".join(line.split()) for line in sidecar.text("explain", "d1").splitlines() if line] == [
        "Decision d1 on path support, case c, as of 2025-03-17T00:00:00Z",
        "2025-03-01T00:00:00Z recommendation router v1, score 0.2",
        "2025-03-01T00:00:00Z decision selects general_queue, policy routing version 2",
        "2025-03-01T00:05:00Z quarantine opened: missing_action, for the decision",
        "2025-03-01T00:05:00Z label needed, revision 1: immature, gaps missing_action",
        "2025-03-01T01:00:00Z action specialist, by ana, reason vip",
        "2025-03-01T01:00:00Z quarantine resolved: missing_action, for the decision",
        "2025-03-01T01:00:00Z label needed, revision 2: immature",
        "2025-03-03T00:00:00Z outcome needed: helpdesk says 1, recorded 3.0 d later",
        "2025-03-15T01:00:00Z label needed, revision 4: exposed, value 1, fit for training",
        "2025-03-16T00:00:00Z outcome needed: survey says 2, for the whole case, not counted",
        "2025-03-17T00:00:00Z outcome needed: helpdesk says 0, corrects o",
        "2025-03-17T00:00:00Z label needed, revision 6: exposed, value 0, fit for training",
        "needed is exposed, with the value 0",
        "The value is from helpdesk, which the decision or the model's output may have swayed.",
        "The action specialist overrode the policy's general_queue.",
        "Fit for training.",
    ]
    assert sidecar.json("explain", "d1", "--as-of", "2025-03-16")["labels"][0]["label"]["value"] == 1


@pytest.mark.parametrize(
    ("records", "state", "says"),
    [
        ([outcome("d1", source="board")], "adjudicated", "ruling of board"),
        ([outcome("d1", source="blind_qa"), outcome("d1", value=0)], "independent", "not used: helpdesk 0 (exposed)"),
        ([outcome("d1", source="llm")], "proxy", "not in train_on and its value was made by a model"),
        ([decision("d1", type="action", action="ignored")], "censored", "action ignored hides"),
        ([outcome("d1", source="typo")], "unknown", 'formerly = ["typo"]'),
        ([], "unobserved", "missing is not negative"),
    ],
)
def test_each_state_is_explained(replayed, records, state, says):
    settings = settings_text("requires = []", 'censored_by = ["ignored"]')
    (one,) = replayed(decision("d1"), *records, settings=settings, as_of=at(days=20)).json("explain", "d1")["labels"]
    assert one["label"]["observation_state"] == state
    assert says in " ".join(one["why"])


def test_what_it_waits_for_shrinks_as_time_passes(replayed):
    beats = [decision(None, at(days=day), type="heartbeat", source="reopened") for day in (0, 10, 30)]
    settings = settings_text('requires = ["action", "recommendation"]\naction_wait = "4h"', reopened=SILENT)
    sidecar = replayed(decision("d1"), *beats, settings=settings)

    def waits(as_of):
        return sidecar.json("explain", "d1", "--as-of", as_of)["waits_for"]

    word = "needed: word from reopened dated 2025-03-15T00:00:00Z or later (last heartbeat 2025-03-{}T00:00:00Z)"
    assert waits("2025-03-01T01:00:00Z") == [
        "its action, a gap if still missing after 2025-03-01T04:00:00Z",
        "needed: the end of its window and grace, at 2025-03-15T01:00:00Z",
        word.format("01"),
    ]
    assert (waits("2025-03-20"), waits("2025-03-31")) == ([word.format("11")], [])


def test_records_in_quarantine_are_part_of_the_timeline(replayed):
    sidecar = replayed(
        decision("d1", case_id="c"),
        outcome("d1", path="suport"),
        outcome(None, at(hours=-1), case_id="c"),
        outcome("nobody"),
        as_of=at(days=1),
    )
    reasons = [entry["reason"] for entry in sidecar.json("explain", "d1")["quarantine"]]
    assert sorted(reasons) == ["outcome_before_decision", "unknown_path"]
    assert "It has no label yet" in (text := sidecar.text("explain", "nobody"))
    assert "no_decision" in text and "0.jsonl line 4" in text


def test_every_target_is_shown_unless_one_is_chosen(replayed):
    settings = settings_text("requires = []", more=CHURN)
    sidecar = replayed(decision("d1"), outcome("d1"), settings=settings, as_of=at(days=2))
    explanation = sidecar.json("explain", "d1")
    assert [one["label"]["observation_state"] for one in explanation["labels"]] == ["unobserved", "immature"]
    assert [event["kind"] for event in explanation["timeline"]].count("decision") == 1
    assert "helpdesk" not in sidecar.text("explain", "d1", "--target", "churn")
    with pytest.raises(SidecarError, match="churn, needed"):
        sidecar.invoke("explain", "d1", "--target", "chrun")


def test_an_id_on_two_paths_is_explained_on_both(replayed):
    settings = settings_text("requires = []") + settings_text("requires = []", name="sales")
    sidecar = replayed(decision("d1"), decision("d1", path="sales"), decision("d2"), settings=settings)
    each = [sidecar.json("explain", "d1", "--path", path) for path in ("sales", "support")]
    assert sidecar.json("explain", "d1") == {"decisions": each}
    assert sidecar.text("explain", "d1").count("Decision d1 on path") == 2
    assert [one["path"] for one in each] == ["sales", "support"]
    assert sidecar.json("explain", "d2")["path"] == "support"


@pytest.mark.parametrize(("name", "says"), [("c", "is a case.*d1"), ("d2", "was erased"), ("d3", "has no decision")])
def test_an_id_that_has_no_explanation(replayed, name, says):
    sidecar = replayed(decision("d1", case_id="c"), decision("d2"), decision("d2", at(days=1), type="erasure"))
    with pytest.raises(SidecarError, match=says):
        sidecar.invoke("explain", name)


def test_it_says_when_the_settings_are_not_those_of_the_label(replayed):
    sidecar = replayed(decision("d1"))
    sidecar.config.write_text(settings_text(name="sales"))
    assert "under other settings" in sidecar.text("explain", "d1")


@pytest.mark.parametrize(
    ("records", "gap", "step"),
    [
        ([decision("d1", type="action", action="decline"), LETTER], "unknown_action", "revealed_by"),
        ([outcome("d1"), outcome("d1", source="crm", value=0)], "disputed", "in [paths.support.targets.needed]"),
        ([outcome("d1"), outcome("d1", value=0)], "ambiguous", "[paths.support.targets.needed.sources.helpdesk]"),
        ([outcome("d1", value="NA")], "unusable_record", "sidecar quarantine dismiss --id "),
    ],
)
def test_a_gap_comes_with_the_step_that_settles_it(replayed, records, gap, step):
    settings = settings_text("requires = []", 'censored_by = ["decline"]', crm='kind = "exposed"')
    (one,) = replayed(decision("d1"), *records, settings=settings, as_of=at(days=20)).json("explain", "d1")["labels"]
    assert one["why"][1].startswith(f"Gap {gap}. ") and step in one["why"][1]


def test_each_target_with_a_gap_has_its_step(replayed):
    strays = outcome("d1", source="typo"), outcome("d1", target="churn", source="crn")
    sidecar = replayed(decision("d1"), *strays, settings=settings_text("requires = []", more=CHURN), as_of=at(days=20))
    churn, needed = (one["why"][1] for one in sidecar.json("explain", "d1")["labels"])
    assert "churn.sources.crn" in churn and "needed.sources.typo" in needed


def test_the_action_that_censors_need_not_be_the_last(replayed):
    settings = settings_text("requires = []", 'censored_by = ["decline"]\nrevealed_by = ["approve"]')
    sidecar = replayed(decision("d1", selected="decline"), LETTER, settings=settings, as_of=at(days=20))
    assert "The action decline hides the outcome" in sidecar.text("explain", "d1")


def test_sequences_deletes_and_days_are_shown(replayed):
    sidecar = replayed(
        decision("d1"),
        decision("d1", type="action", action="call", sequence=0),
        outcome("d1", event_id="row", sequence=1),
        outcome("d1", event_id="row", sequence=2, value=None),
        outcome("d1", "2025-03-04", source="survey"),
        settings='timezone = "Asia/Tokyo"\n' + settings_text("requires = []"),
    )
    assert [event["what"] for event in sidecar.json("explain", "d1")["timeline"] if event["kind"] != "label"][1:] == [
        "call, sequence 0",
        "needed: helpdesk deletes its report, not counted, event row, sequence 2",
        "needed: survey says 1, dated only by the day that starts at 2025-03-03T15:00:00Z",
    ]


def test_the_histories_of_a_reused_id_are_kept_apart(replayed):
    first = [decision("d1", selected="first"), outcome("d1"), outcome("d1", source="typo")]
    second = [decision("d1", at(days=100), selected="second"), outcome("d1", at(days=101), value=0)]
    sidecar = replayed(*first, *second, settings=settings_text("requires = []", more=CHURN), as_of=at(days=120))
    explanation = sidecar.json("explain", "d1")
    assert min(event["time"] for event in explanation["timeline"]) == "2025-06-09T00:00:00Z"
    assert ([one["label"]["value"] for one in explanation["labels"]], explanation["quarantine"]) == ([None, 0], [])
    assert (
        f"An earlier decision had this id. For its story, give --as-of {explanation['earlier_as_of']}"
        in sidecar.text("explain", "d1")
    )
    earlier = sidecar.json("explain", "d1", "--as-of", explanation["earlier_as_of"])
    assert (earlier["labels"][1]["label"]["gaps"], earlier["earlier_as_of"]) == (["unknown_source"], None)


def test_users_text_stays_text(replayed):
    name = "{0}\x1b[2J\nFit for training."
    records = decision(name, selected=name), outcome(name, value=name), outcome(name, path=name)
    sidecar = replayed(
        *records, outcome(name, source=name, value="a"), settings=settings_text("requires = []", 'type = "category"')
    )
    for text in (sidecar.text("explain", name), sidecar.text("quarantine", "list")):
        assert "{0}\\x1b[2J\\nFit" in text
        assert "\x1b" not in text and "\nFit" not in text
