"""Redrive, against the embedded sidecar's own processor and folder, with a time of day that the story moves."""

import base64
from datetime import UTC, datetime, timedelta

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.operate import deployment, submit
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Origin
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.settings import load_settings
from tests.operate.commands import Commands
from tests.rules.desk import SILENT, settings_text
from tests.runtime.replay import files

CHURN = '[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"\n'


def settings(path="", **more):
    return settings_text(f"requires = []\n{path}", **more)


class Story(Commands):
    """It starts 100 days ago. `arrive_at_today` must come before a redrive, which reads the real time of day."""

    def __init__(self, folder):
        super().__init__(folder / "sidecar.toml")
        self.start = self.now = datetime.now(UTC) - timedelta(days=100)
        self.sent = []
        self._storage, self._offset = None, 0

    def restart(self, text):
        self.close()
        self.config.write_text(text)
        self.settings = load_settings(self.config)
        self._storage = Storage(self.settings.embedded.folder).__enter__()
        self._processor = Processor(self.settings, self._storage)

    def close(self):
        if self._storage:
            self._storage.close()

    def send(self, *records, inputs=()):
        reader, items = Reader(self.settings, inputs), []
        for record in records:
            self._offset += 1
            value = record if isinstance(record, bytes) else to_json(record)
            items += reader.read(value, Origin("topic", 0, self._offset), self.now)
        self._processor.step([items], self.now)

    def day(self, number):
        self.now = self.start + timedelta(days=number)
        self.send()

    def arrive_at_today(self):
        self.now = datetime.now(UTC)
        self.send()

    def submit(self, _, records):
        self.sent += records
        self.now = datetime.now(UTC)
        self.send(*records)

    def decision(self, name, **fields):
        return files.decision(name, self.now, **fields)

    def outcome(self, name, **fields):
        return files.outcome(name, self.now, **fields)

    def redrive(self, *options):
        self.arrive_at_today()
        return self.json("quarantine", "redrive", *options)

    def label(self, name):
        return files.labels(self.config.parent)[name]

    def values(self, name):
        """Every value that the label has ever had, once its grace has passed."""
        self.now += timedelta(hours=2)
        self.send()
        revisions = [label for label in files.read(self.config.parent, "labels") if label["decision_id"] == name]
        return [label["value"] for label in revisions if label["value"] is not None]

    def id_of(self, record_type):
        entries = files.read(self.config.parent, "quarantine")
        return next(entry["quarantine_id"] for entry in entries if entry["record_type"] == record_type)


@pytest.fixture
def story(tmp_path, monkeypatch):
    story = Story(tmp_path)
    monkeypatch.setattr(submit, "submit", story.submit)
    monkeypatch.setattr(deployment.time, "sleep", lambda _: story.arrive_at_today())
    story.restart(settings(name="other"))
    yield story
    story.close()


def kept_because(result):
    return " ".join(kept["why"] for kept in result["kept"])


def test_records_of_a_path_that_is_now_declared_become_labels(story):
    story.day(80)
    story.send(story.decision("d1"), story.outcome("d1"), story.decision("d2", path="third"), b"garbage")
    story.restart(settings())
    trial = story.redrive("--dry-run")
    assert (trial["sent"], story.sent, story.open_reasons()["unknown_path"]) == ({"unknown_path": 2}, [], 3)
    text = story.text("quarantine", "redrive")
    assert "Sent 2 entries again: unknown_path (2)\nResolved 2\n" in text and "no path 'third'" in text
    assert story.open_reasons() == {"unknown_path": 1, "undecodable": 1}
    assert story.redrive()["sent"] == {}
    assert story.values("d1") == [1]


def test_a_dry_run_can_try_settings_that_are_not_yet_running_and_a_real_one_cannot(story):
    story.day(99)
    story.send(story.decision("d1"))
    story.config.write_text(settings())
    assert story.redrive("--dry-run")["sent"] == {"unknown_path": 1}
    with pytest.raises(SidecarError, match="not running these settings"):
        story.redrive()
    assert story.sent == []


def test_entries_stay_open_if_the_sidecar_does_not_read_the_records(story, monkeypatch):
    story.day(99)
    story.send(story.decision("d1"))
    story.restart(settings())
    monkeypatch.setattr(submit, "submit", lambda _, records: story.sent.extend(records))
    with pytest.raises(SidecarError, match="entries stay open"):
        story.redrive("--wait", 0)
    assert (len(story.sent), story.open_reasons()) == (1, {"unknown_path": 1})


def test_a_decision_takes_its_outcomes_along_so_that_silence_never_stands_in_for_them(story):
    story.day(80)
    story.send(story.decision("d1", case_id="c"), story.outcome(None, case_id="c", source="reopened"))
    story.send(story.decision("d2"))
    story.restart(settings(target='grace = "0s"', reopened=SILENT))
    story.day(99)
    story.send(story.decision(None, type="heartbeat", source="reopened", since=story.start))
    result = story.redrive("--id", story.id_of("decision"))
    assert (result["resolved"], result["companions"], story.open_reasons()) == (2, 1, {"unknown_path": 1})
    assert story.values("d1") == [1]


def test_a_heartbeat_takes_along_the_reports_that_it_vouches_for(story):
    story.day(80)
    story.send(story.decision("d1"), story.outcome("d1", source="reopened"))
    story.day(99)
    story.send(story.decision(None, type="heartbeat", source="reopened", since=story.start))
    story.restart(settings(reopened=SILENT))
    story.send(files.decision("d1", story.start + timedelta(days=80)))
    story.redrive("--id", story.id_of("heartbeat"))
    assert story.values("d1") == [1]


def test_an_outcome_takes_its_correction_along(story):
    story.day(80)
    story.send(story.outcome("d1", event_id="o"), story.outcome("d1", value=0, corrects="o"))
    story.restart(settings())
    story.send(story.decision("d1"))
    story.redrive("--id", story.id_of("outcome"))
    assert story.values("d1") == [0]


def test_a_decision_stays_while_one_of_its_outcomes_cannot_go(story):
    story.day(80)
    story.send(story.decision("d1"), story.outcome("d1", value=[1]), story.decision("d2"))
    story.send(story.outcome("d2", target="still undeclared"))
    story.restart(settings())
    result = story.redrive()
    assert (result["sent"], set(files.labels(story.config.parent))) == ({"unknown_path": 1}, {"d2"})
    assert "An outcome of the same decision or case cannot be sent (reason invalid)" in kept_because(result)


def test_raising_keep_takes_a_late_decision_with_the_outcome_that_gave_up_on_it(story):
    story.restart(settings())
    story.send(story.outcome("d1"))
    story.day(50)
    story.send(files.decision("d1", story.start))
    assert story.open_reasons() == {"no_decision": 1, "too_late": 1}
    assert "refused as too_late" in kept_because(story.redrive())
    story.restart(settings('keep = "200d"'))
    assert story.redrive("--reason", "too_late")["resolved"] == 2
    assert (story.open_reasons(), story.values("d1")) == ({}, [1])


def test_a_stray_copy_of_a_forgotten_decision_never_starts_a_second_history(story):
    story.restart(settings())
    story.send(story.decision("d1", case_id="c"), story.outcome(None, case_id="c"))
    story.day(50)
    story.send(files.decision("d1", story.start), files.decision("same case", story.start, case_id="c"))
    story.restart(settings('keep = "200d"'))
    result = story.redrive()
    assert (result["sent"], story.open_reasons()) == ({}, {"too_late": 2})
    assert "forgotten" in kept_because(result)


@pytest.mark.parametrize("ids", [{"name": "d1"}, {"name": None, "case_id": "d1"}])
def test_an_orphan_that_was_let_go_joins_the_decision_that_came_since(story, ids):
    story.restart(settings('keep = "10d"', window="200d"))
    story.send(story.outcome(**ids), story.outcome("nobody"))
    story.day(50)
    story.send(files.decision("d1", story.start))
    result = story.redrive()
    assert (result["resolved"], len(story.label("d1")["outcomes"]), story.open_reasons()) == (1, 1, {"no_decision": 1})


def test_an_orphan_that_goes_along_and_finds_no_place_stays_open(story):
    story.day(90)
    story.send(story.decision("d1", case_id="c"))
    story.restart(settings())
    story.send(files.outcome(None, story.start, case_id="c"), story.outcome("d1", corrects="nothing"))
    result = story.redrive()
    assert (sum(result["sent"].values()), result["resolved"]) == (3, 1)
    assert story.open_reasons() == {"outcome_before_decision": 1, "unknown_correction": 1}


def test_an_outcome_for_a_target_that_its_decision_never_had_stays(story):
    story.restart(settings())
    story.day(90)
    story.send(story.decision("d1"), story.outcome("d1", target="churn", source="crm"))
    story.restart(settings(more=CHURN))
    assert "first seen without this target" in kept_because(story.redrive())
    assert story.sent == []


def test_what_no_setting_can_mend_is_never_sent(story):
    story.restart(settings_text('requires = ["action"]'))
    story.day(90)
    story.send(story.decision("gap"), story.decision("gap", selected="conflicting"), story.outcome("orphan"))
    story.send(files.outcome("gap", story.now + timedelta(days=2)))
    story.send(story.decision("large", candidates=["x" * 2**20]), base64.b64decode("//4A"))
    story.arrive_at_today()
    before = story.open_reasons()
    result = story.redrive()
    assert (story.sent, story.open_reasons()) == ([], before)
    reasons = {"missing_action", "conflict", "no_decision", "future_time", "too_large", "undecodable"}
    assert {kept["reason"] for kept in result["kept"]} == reasons


def test_a_future_time_is_found_behind_another_reason(story):
    story.day(90)
    story.send(files.decision("d1", story.now + timedelta(days=2)))
    story.restart(settings())
    assert "refused as future_time" in kept_because(story.redrive())


def test_an_erasure_is_never_carried_out_from_the_quarantine(story):
    story.day(90)
    story.send(story.decision("d1", type="erasure"))
    story.restart(settings())
    assert "never sent again" in kept_because(story.redrive())
    assert story.sent == []


def test_an_entry_without_its_original_stays(story):
    private = "[privacy]\nredact_quarantine = true"
    story.restart(settings(name="other", more=private))
    story.day(90)
    story.send(story.decision("d1"))
    story.restart(settings(more=private))
    assert "original was not kept" in kept_because(story.redrive())


def test_a_time_zone_mends_records_that_had_none(story):
    story.restart(settings())
    story.day(90)
    local = story.now.replace(microsecond=0, tzinfo=None)
    story.send(files.decision("d1", local))
    story.restart('timezone = "Asia/Tokyo"\n' + settings())
    assert story.redrive()["sent"] == {"invalid": 1}
    assert story.label("d1")["decision_time"] == f"{(local - timedelta(hours=9)).isoformat()}Z"


MAPPED = """
[inputs.desk]
topic = "desk"
[[inputs.desk.records]]
type = "decision"
path = "support"
decision_id = {{ body = "id" }}
event_time = {{ body = "{time}" }}
selected = {{ body = "{route}" }}
[[inputs.desk.records]]
type = "outcome"
path = "support"
decision_id = {{ body = "id" }}
event_time = {{ body = "{time}" }}
target = "needed"
source = "helpdesk"
value = 1
"""


def test_a_mended_mapping_sends_the_record_that_failed_and_does_not_count_the_others_twice(story):
    summed = {"helpdesk": 'kind = "exposed", combine = "sum"', "window": "5d"}
    story.restart(settings(more=MAPPED.format(time="logged", route="typo"), **summed))
    story.day(90)
    message = {"id": "d1", "queue": "specialist", "made": story.now - timedelta(seconds=1), "logged": story.now}
    story.send(message, inputs=["desk"])
    story.restart(settings(more=MAPPED.format(time="made", route="queue"), **summed))
    assert story.redrive("--reason", "invalid")["resolved"] == 2
    assert (story.open_reasons(), story.values("d1")) == ({}, [1])


def test_an_entry_that_stands_for_many_records_of_its_message_sends_them_all(story):
    rows = MAPPED[: MAPPED.rindex("[[")].replace('{{ body = "id" }}', '{{ row = "id" }}') + 'each = {{ body = "rows" }}'
    story.restart(settings(more=rows.format(time="made", route="wrong")))
    story.day(99)
    message = {"rows": [{"id": n} for n in range(8)], "wrong": "", "queue": "a", "made": story.now}
    story.send(message | {"note": "x" * 400_000}, inputs=["desk"])
    assert story.open_reasons()["invalid"] < 8
    story.restart(settings(more=rows.format(time="made", route="queue")))
    story.redrive()
    assert (story.open_reasons(), len(files.labels(story.config.parent))) == ({}, 8)


def test_pseudonyms_still_join_after_a_redrive(story):
    private = f'[privacy]\naccept_key_change = true\npseudonymise = ["case_id"]\nkey = "{"k" * 32}"'
    story.restart(settings(name="other", more=private))
    story.day(80)
    story.send(story.decision("d1"), story.outcome(None, case_id="d1"))
    story.restart(settings(more=private))
    assert story.redrive("--id", story.id_of("decision"))["resolved"] == 2
    assert story.values("d1") == [1]


def test_a_record_that_is_refused_anew_has_a_new_entry(story):
    story.day(90)
    story.send(story.decision("d1", selected="first"))
    story.restart(settings())
    story.send(story.decision("d1", selected="sent again, changed"))
    assert story.redrive()["newly_quarantined"] == story.open_reasons() == {"conflict": 2}


def test_explain_and_status_see_the_embedded_state(story):
    story.restart(settings_text('action_wait = "4h"\nrequires = ["action"]'))
    story.send(story.decision("d1", case_id="c"), story.outcome(None, case_id="c"), story.outcome("early"))
    waiting = story.json("explain", "d1")
    assert ([event["kind"] for event in waiting["timeline"]], waiting["labels"]) == (["decision", "outcome"], [])
    assert waiting["waits_for"][0].startswith("its action, a gap if still missing after")
    assert "a decision record or a live recommendation" in story.text("explain", "early")
    assert "stopped or stuck" in story.text("status")


def test_explain_tells_of_a_reused_id_from_its_first_record_on_and_drops_the_old_targets(story):
    story.restart(settings(more=CHURN))
    story.send(story.decision("d1", selected="first"))
    story.day(60)
    story.restart(settings_text('action_wait = "4h"\nrequires = ["action"]'))
    story.send(story.decision("d1", selected="second"))
    waiting = story.json("explain", "d1")
    assert (waiting["labels"], len(waiting["timeline"])) == ([], 1) and waiting["earlier_as_of"]
    story.day(61)
    labelled = story.json("explain", "d1", "--as-of", (story.now - timedelta(hours=1)).isoformat())
    assert [one["label"]["target"] for one in labelled["labels"]] == ["needed"]


def test_explain_does_not_take_a_kept_window_for_other_settings(story):
    story.restart(settings())
    story.send(story.decision("old"))
    story.restart(settings(window="7d"))
    story.send(story.decision("new"))
    story.day(1)
    assert "window that its decision was first seen with" in story.text("explain", "old")
    assert "given" not in story.text("explain", "new") and "other settings" not in story.text("explain", "old")
