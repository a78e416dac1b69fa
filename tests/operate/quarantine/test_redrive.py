"""Redrive, against the embedded sidecar's own processor and folder, with a time of day that the scenario moves."""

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


class Scenario(Commands):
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
        return self.now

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
def scenario(tmp_path, monkeypatch):
    scenario = Scenario(tmp_path)
    monkeypatch.setattr(submit, "submit", scenario.submit)
    monkeypatch.setattr(deployment.time, "sleep", lambda _: scenario.arrive_at_today())
    scenario.restart(settings(name="other"))
    yield scenario
    scenario.close()


def kept_because(result):
    return " ".join(kept["why"] for kept in result["kept"])


def test_records_of_a_path_that_is_now_declared_become_labels(scenario):
    scenario.day(80)
    scenario.send(scenario.decision("d1"), scenario.outcome("d1"), scenario.decision("d2", path="third"), b"garbage")
    scenario.restart(settings())
    trial = scenario.redrive("--dry-run")
    assert (trial["sent"], scenario.sent, scenario.open_reasons()["unknown_path"]) == ({"unknown_path": 2}, [], 3)
    text = scenario.text("quarantine", "redrive")
    assert "Sent 2 entries again: unknown_path (2)\nResolved 2\n" in text and "no path 'third'" in text
    assert scenario.open_reasons() == {"unknown_path": 1, "undecodable": 1}
    assert scenario.redrive()["sent"] == {}
    assert scenario.values("d1") == [1]


def test_a_dry_run_can_try_settings_that_are_not_yet_running_and_a_real_one_cannot(scenario):
    scenario.day(99)
    scenario.send(scenario.decision("d1"))
    scenario.config.write_text(settings())
    assert scenario.redrive("--dry-run")["sent"] == {"unknown_path": 1}
    with pytest.raises(SidecarError, match="not running these settings"):
        scenario.redrive()
    assert scenario.sent == []


def test_entries_stay_open_if_the_sidecar_does_not_read_the_records(scenario, monkeypatch):
    scenario.day(99)
    scenario.send(scenario.decision("d1"))
    scenario.restart(settings())
    monkeypatch.setattr(submit, "submit", lambda _, records: scenario.sent.extend(records) or scenario.now)
    with pytest.raises(SidecarError, match="entries stay open"):
        scenario.redrive("--wait", 0)
    assert (len(scenario.sent), scenario.open_reasons()) == (1, {"unknown_path": 1})


def test_a_decision_takes_its_outcomes_along_so_that_silence_never_stands_in_for_them(scenario):
    scenario.day(80)
    scenario.send(scenario.decision("d1", case_id="c"), scenario.outcome(None, case_id="c", source="reopened"))
    scenario.send(scenario.decision("d2"))
    scenario.restart(settings(target='grace = "0s"', reopened=SILENT))
    scenario.day(99)
    scenario.send(scenario.decision(None, type="heartbeat", source="reopened", since=scenario.start))
    result = scenario.redrive("--id", scenario.id_of("decision"))
    assert (result["resolved"], result["companions"], scenario.open_reasons()) == (2, 1, {"unknown_path": 1})
    assert scenario.values("d1") == [1]


def test_a_heartbeat_takes_along_the_reports_that_it_vouches_for(scenario):
    scenario.day(80)
    scenario.send(scenario.decision("d1"), scenario.outcome("d1", source="reopened"))
    scenario.day(99)
    scenario.send(scenario.decision(None, type="heartbeat", source="reopened", since=scenario.start))
    scenario.restart(settings(reopened=SILENT))
    scenario.send(files.decision("d1", scenario.start + timedelta(days=80)))
    scenario.redrive("--id", scenario.id_of("heartbeat"))
    assert scenario.values("d1") == [1]


def test_an_outcome_takes_its_correction_along(scenario):
    scenario.day(80)
    scenario.send(scenario.outcome("d1", event_id="o"), scenario.outcome("d1", value=0, corrects="o"))
    scenario.restart(settings())
    scenario.send(scenario.decision("d1"))
    scenario.redrive("--id", scenario.id_of("outcome"))
    assert scenario.values("d1") == [0]


def test_a_decision_stays_while_one_of_its_outcomes_cannot_go(scenario):
    scenario.day(80)
    scenario.send(scenario.decision("d1"), scenario.outcome("d1", value=[1]), scenario.decision("d2"))
    scenario.send(scenario.outcome("d2", target="still undeclared"))
    scenario.restart(settings())
    result = scenario.redrive()
    assert (result["sent"], set(files.labels(scenario.config.parent))) == ({"unknown_path": 1}, {"d2"})
    assert "An outcome of the same decision or case cannot be sent (reason invalid)" in kept_because(result)


def test_raising_keep_takes_a_late_decision_with_the_outcome_that_gave_up_on_it(scenario):
    scenario.restart(settings())
    scenario.send(scenario.outcome("d1"))
    scenario.day(50)
    scenario.send(files.decision("d1", scenario.start))
    assert scenario.open_reasons() == {"no_decision": 1, "too_late": 1}
    assert "refused as too_late" in kept_because(scenario.redrive())
    scenario.restart(settings('keep = "200d"'))
    assert scenario.redrive("--reason", "too_late")["resolved"] == 2
    assert (scenario.open_reasons(), scenario.values("d1")) == ({}, [1])


def test_a_stray_copy_of_a_forgotten_decision_never_starts_a_second_history(scenario):
    scenario.restart(settings())
    scenario.send(scenario.decision("d1", case_id="c"), scenario.outcome(None, case_id="c"))
    scenario.day(50)
    scenario.send(files.decision("d1", scenario.start), files.decision("same case", scenario.start, case_id="c"))
    scenario.restart(settings('keep = "200d"'))
    result = scenario.redrive()
    assert (result["sent"], scenario.open_reasons()) == ({}, {"too_late": 2})
    assert "forgotten" in kept_because(result)


@pytest.mark.parametrize("ids", [{"name": "d1"}, {"name": None, "case_id": "d1"}])
def test_an_orphan_that_was_let_go_joins_the_decision_that_came_since(scenario, ids):
    scenario.restart(settings('keep = "10d"', window="200d"))
    scenario.send(scenario.outcome(**ids), scenario.outcome("nobody"))
    scenario.day(50)
    scenario.send(files.decision("d1", scenario.start))
    result = scenario.redrive()
    assert (result["resolved"], len(scenario.label("d1")["outcomes"]), scenario.open_reasons()) == (
        1,
        1,
        {"no_decision": 1},
    )


def test_an_orphan_that_goes_along_and_finds_no_place_stays_open(scenario):
    scenario.day(90)
    scenario.send(scenario.decision("d1", case_id="c"))
    scenario.restart(settings())
    scenario.send(files.outcome(None, scenario.start, case_id="c"), scenario.outcome("d1", corrects="nothing"))
    result = scenario.redrive()
    assert (sum(result["sent"].values()), result["resolved"]) == (3, 1)
    assert scenario.open_reasons() == {"outcome_before_decision": 1, "unknown_correction": 1}


def test_an_outcome_for_a_target_that_its_decision_never_had_stays(scenario):
    scenario.restart(settings())
    scenario.day(90)
    scenario.send(scenario.decision("d1"), scenario.outcome("d1", target="churn", source="crm"))
    scenario.restart(settings(more=CHURN))
    assert "first seen without this target" in kept_because(scenario.redrive())
    assert scenario.sent == []


def test_what_no_setting_can_mend_is_never_sent(scenario):
    scenario.restart(settings_text('requires = ["action"]'))
    scenario.day(90)
    scenario.send(
        scenario.decision("gap"), scenario.decision("gap", selected="conflicting"), scenario.outcome("orphan")
    )
    scenario.send(files.outcome("gap", scenario.now + timedelta(days=2)))
    scenario.send(scenario.decision("large", candidates=["x" * 2**20]), base64.b64decode("//4A"))
    scenario.arrive_at_today()
    before = scenario.open_reasons()
    result = scenario.redrive()
    assert (scenario.sent, scenario.open_reasons()) == ([], before)
    reasons = {"missing_action", "conflict", "no_decision", "future_time", "too_large", "undecodable"}
    assert {kept["reason"] for kept in result["kept"]} == reasons


def test_a_future_time_is_found_behind_another_reason(scenario):
    scenario.day(90)
    scenario.send(files.decision("d1", scenario.now + timedelta(days=2)))
    scenario.restart(settings())
    assert "refused as future_time" in kept_because(scenario.redrive())


def test_an_erasure_is_never_carried_out_from_the_quarantine(scenario):
    scenario.day(90)
    scenario.send(scenario.decision("d1", type="erasure"))
    scenario.restart(settings())
    assert "never sent again" in kept_because(scenario.redrive())
    assert scenario.sent == []


def test_an_entry_without_its_original_stays(scenario):
    private = "[privacy]\nredact_quarantine = true"
    scenario.restart(settings(name="other", more=private))
    scenario.day(90)
    scenario.send(scenario.decision("d1"))
    scenario.restart(settings(more=private))
    assert "original was not kept" in kept_because(scenario.redrive())


def test_a_time_zone_mends_records_that_had_none(scenario):
    scenario.restart(settings())
    scenario.day(90)
    local = scenario.now.replace(microsecond=0, tzinfo=None)
    scenario.send(files.decision("d1", local))
    scenario.restart('timezone = "Asia/Tokyo"\n' + settings())
    assert scenario.redrive()["sent"] == {"invalid": 1}
    assert scenario.label("d1")["decision_time"] == f"{(local - timedelta(hours=9)).isoformat()}Z"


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


def test_a_mended_mapping_sends_the_record_that_failed_and_does_not_count_the_others_twice(scenario):
    summed = {"helpdesk": 'kind = "exposed", combine = "sum"', "window": "5d"}
    scenario.restart(settings(more=MAPPED.format(time="logged", route="typo"), **summed))
    scenario.day(90)
    message = {"id": "d1", "queue": "specialist", "made": scenario.now - timedelta(seconds=1), "logged": scenario.now}
    scenario.send(message, inputs=["desk"])
    scenario.restart(settings(more=MAPPED.format(time="made", route="queue"), **summed))
    assert scenario.redrive("--reason", "invalid")["resolved"] == 2
    assert (scenario.open_reasons(), scenario.values("d1")) == ({}, [1])


def test_an_entry_that_stands_for_many_records_of_its_message_sends_them_all(scenario):
    rows = MAPPED[: MAPPED.rindex("[[")].replace('{{ body = "id" }}', '{{ row = "id" }}') + 'each = {{ body = "rows" }}'
    scenario.restart(settings(more=rows.format(time="made", route="wrong")))
    scenario.day(99)
    message = {"rows": [{"id": n} for n in range(8)], "wrong": "", "queue": "a", "made": scenario.now}
    scenario.send(message | {"note": "x" * 400_000}, inputs=["desk"])
    assert scenario.open_reasons()["invalid"] < 8
    scenario.restart(settings(more=rows.format(time="made", route="queue")))
    scenario.redrive()
    assert (scenario.open_reasons(), len(files.labels(scenario.config.parent))) == ({}, 8)


def test_pseudonyms_still_join_after_a_redrive(scenario):
    private = f'[privacy]\naccept_key_change = true\npseudonymise = ["case_id"]\nkey = "{"k" * 32}"'
    scenario.restart(settings(name="other", more=private))
    scenario.day(80)
    scenario.send(scenario.decision("d1"), scenario.outcome(None, case_id="d1"))
    scenario.restart(settings(more=private))
    assert scenario.redrive("--id", scenario.id_of("decision"))["resolved"] == 2
    assert scenario.values("d1") == [1]


def test_a_record_that_is_refused_anew_has_a_new_entry(scenario):
    scenario.day(90)
    scenario.send(scenario.decision("d1", selected="first"))
    scenario.restart(settings())
    scenario.send(scenario.decision("d1", selected="sent again, changed"))
    assert scenario.redrive()["newly_quarantined"] == scenario.open_reasons() == {"conflict": 2}


def test_explain_and_status_see_the_embedded_state(scenario):
    scenario.restart(settings_text('action_wait = "4h"\nrequires = ["action"]'))
    scenario.send(scenario.decision("d1", case_id="c"), scenario.outcome(None, case_id="c"), scenario.outcome("early"))
    waiting = scenario.json("explain", "d1")
    assert ([event["kind"] for event in waiting["timeline"]], waiting["labels"]) == (["decision", "outcome"], [])
    assert waiting["waits_for"][0].startswith("its action, a gap if still missing after")
    assert "a decision record or a live recommendation" in scenario.text("explain", "early")
    assert "stopped or stuck" in scenario.text("status")


def test_explain_tells_of_a_reused_id_from_its_first_record_on_and_drops_the_old_targets(scenario):
    scenario.restart(settings(more=CHURN))
    scenario.send(scenario.decision("d1", selected="first"))
    scenario.day(60)
    scenario.restart(settings_text('action_wait = "4h"\nrequires = ["action"]'))
    scenario.send(scenario.decision("d1", selected="second"))
    waiting = scenario.json("explain", "d1")
    assert (waiting["labels"], len(waiting["timeline"])) == ([], 1) and waiting["earlier_as_of"]
    scenario.day(61)
    labelled = scenario.json("explain", "d1", "--as-of", (scenario.now - timedelta(hours=1)).isoformat())
    assert [one["label"]["target"] for one in labelled["labels"]] == ["needed"]


def test_explain_does_not_take_a_kept_window_for_other_settings(scenario):
    scenario.restart(settings())
    scenario.send(scenario.decision("old"))
    scenario.restart(settings(window="7d"))
    scenario.send(scenario.decision("new"))
    scenario.day(1)
    assert "window that its decision was first seen with" in scenario.text("explain", "old")
    assert "given" not in scenario.text("explain", "new") and "other settings" not in scenario.text("explain", "old")
