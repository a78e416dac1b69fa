import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.errors import SidecarError
from sidecar.intake.forwarded import wrap
from sidecar.intake.native import parse_json
from sidecar.intake.privacy import Privacy
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.http.sidecars import decision, outcome
from tests.runtime.http.test_capture import capture, native_messages

SETTINGS = blocks("docs/how-to/privacy.md", "toml")[0]
KEY = "0123456789abcdef" * 4
SCORE = {"type": "recommendation", "path": "support", "decision_id": "d1", "model": "m", "model_version": 1}
ACTION = {"type": "action", "path": "support", "decision_id": "d1", "action": "specialist"}
RECORDS = [
    SCORE | {"case_id": "SECRET-case", "features": {"name": "SECRET"}, "features_ref": "s3://b/1", "note": "SECRET"},
    decision("d1"),
    ACTION | {"actor": "SECRET-actor"},
    outcome(case_id="SECRET-case"),
    decision("d1", selected="a conflict", case_id="SECRET-case"),
    decision("d2", path="other", case_id="SECRET-case"),
    SCORE | {"model": None, "case_id": "SECRET-case", "features": {"name": "SECRET"}, "caseId": "SECRET-case"},
    ACTION | {"actor": {"name": "SECRET"}},
    {"type": "unheard of", "case_id": "SECRET-case", "name": "SECRET"},
]


@cache
def privacy(key=KEY):
    text = SETTINGS.replace("key_file", "# key_file")
    return Privacy(parse_settings(text, {"SIDECAR_PRIVACY__KEY": key}))


def read(message, key=KEY):
    data = message if isinstance(message, bytes) else json.dumps(message | {"event_time": 1772323200}).encode()
    return privacy(key).apply(parse_json(data, Origin(0, 0, 0), START, None))


@pytest.fixture
def home(tmp_path):
    (tmp_path / "privacy.key").write_text(KEY + "\n")
    return tmp_path


def test_a_pseudonym_never_changes():
    """Stored ledgers depend on this value."""
    assert privacy().pseudonym("case_id", "7") == "pn1_b7b42732b2c452d8674208c0bc79795c256d59c8"
    assert read(decision("d1", case_id=7)).record.case_id == privacy().pseudonym("case_id", "7")
    assert len({privacy(key).pseudonym(field, "7") for key in (KEY, KEY[::-1]) for field in ("actor", "case_id")}) == 4


def test_labels_still_join_and_nothing_in_the_folder_holds_what_was_removed(home):
    with Desk(home, SETTINGS) as desk:
        desk.send(*RECORDS)
        label, entries = desk.labels()["d1"], desk.records("quarantine")
        assert not [file.name for file in desk.folder.iterdir() if b"SECRET" in file.read_bytes()]
    assert label["case_id"] == label["outcomes"][0]["case_id"] == privacy().pseudonym("case_id", "SECRET-case")
    assert (label["recommendation"]["features"], label["recommendation"]["features_ref"]) == (None, "s3://b/1")
    assert len([entry for entry in entries if entry["subject"] == "record"]) == 5
    assert any('"caseId":"[removed]"' in entry["record"] for entry in entries)


def test_what_capture_passes_to_kafka_is_private_already(home, kafka, prefix):
    with capture(home, kafka.bootstrap, prefix, SETTINGS) as sidecar:
        assert sidecar.post([record | {"event_time": 1772323200} for record in RECORDS]).status == 200
    messages = [value for values in native_messages(kafka.bootstrap, prefix).values() for value in values]
    items = [parse_json(value, Origin(0, 0, 0), START, None) for value in messages]
    assert len(items) == len(RECORDS) and "SECRET" not in repr(items)
    assert sorted(read(value).raw for value in messages) == sorted(read(record).raw for record in RECORDS)


IDS = st.one_of(st.none(), st.text(max_size=5), st.integers(0, 9), st.booleans(), st.just("x" * 1025), st.just([1]))


@pytest.mark.slow
@given(st.sampled_from([SCORE, ACTION, decision("d1"), outcome()]), IDS, IDS, st.booleans())
def test_passing_through_again_changes_nothing(record, case_id, actor, broken):
    once = read(record | {"case_id": case_id, "actor": actor} | ({"path": None} if broken else {}))
    assert read(once.raw if isinstance(once, Arrival) else wrap(once)) == once
    assert type(read(once.raw)) is type(once), "an original that is sent again must fail again"


@pytest.mark.parametrize("order", [1, -1])
def test_a_decision_with_no_case_id_is_still_its_own_case(home, order):
    records = [decision("alone"), outcome(1, case_id="alone"), decision("d1"), SCORE | {"case_id": "c1"}]
    with Desk(home, SETTINGS) as desk:
        for record in [*records, outcome(0, case_id="c1")][::order]:
            desk.send(record)
        desk.wait(days=15)
        assert desk.training() == {"alone": 1, "d1": 0}


def test_a_pseudonym_under_another_key_is_quarantined_with_the_cause():
    refusal = read(read(outcome(case_id="c1"), KEY[::-1]).raw)
    assert isinstance(refusal, Refusal) and "same privacy.key" in refusal.detail


@pytest.mark.parametrize("key", ["", "short"])
def test_a_missing_or_short_key_is_refused(key):
    with pytest.raises(SidecarError, match="32 characters"):
        privacy(key)


def test_a_change_of_key_must_be_accepted_by_name(home):
    with Desk(home, SETTINGS) as desk:
        desk.send(decision("d1", case_id="c1"))
    (home / "privacy.key").write_text(KEY[::-1])
    with pytest.raises(SidecarError, match="accept_key_change"):
        desk.__enter__()
    for text in (SETTINGS.replace("[privacy]", "[privacy]\naccept_key_change = true"), SETTINGS):
        with Desk(home, text) as desk:
            assert list(desk.labels()) == ["d1"]


def test_redaction_leaves_every_original_out(home):
    with Desk(home, SETTINGS.replace("redact_quarantine = false", "redact_quarantine = true")) as desk:
        desk.send(*RECORDS)
        assert {entry["record"] for entry in desk.records("quarantine")} == {None}
