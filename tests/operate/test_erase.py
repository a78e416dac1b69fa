import json
import time
from datetime import timedelta

import pytest

from sidecar.errors import SidecarError
from sidecar.ledger import open_ledger
from sidecar.ledger.archive.writer import archive
from sidecar.operate.erase import plan as plan_erasure
from sidecar.operate.erase import wait_until_done
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.intake.test_pseudonyms import KEY
from tests.live import Deployment
from tests.manual import blocks
from tests.runtime.embedded.desk import START, Desk
from tests.runtime.embedded.test_purge import holds_secret
from tests.runtime.http.sidecars import Sidecar, call, decision, outcome
from tests.services import wait_for

SETTINGS = blocks("docs/how-to/embedded.md", "toml")[0]
PRIVATE = blocks("docs/how-to/privacy.md", "toml")[0]


def erase(desk, cases=(), decisions=(), path="support"):
    with open_ledger(desk.settings) as ledger:
        plan = plan_erasure(desk.settings, ledger, path, cases, decisions)
    desk.send(*plan.records())
    assert wait_until_done(desk.settings, plan, 0)
    return plan


def visible(settings, folder=None, as_of=None):
    """The decisions and cases that a reader can still see anything of."""
    with open_ledger(settings, folder) as ledger:
        records = [r for stream in ("labels", "training", "quarantine") for r in ledger.records(stream, as_of)]
    return {record.get(field) for record in records for field in ("decision_id", "case_id")} - {None}


def test_a_case_leaves_training_and_every_read_and_a_redelivery_does_not_bring_it_back(tmp_path):
    old = [decision("forgotten", case_id="c1"), outcome(case_id="c1")]
    recent = [decision("open", case_id="c1"), decision("other", case_id="c2"), outcome(case_id="c2")]
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(*old)
        desk.wait(days=50)
        assert desk.storage.store.get([b"dsupport\0forgotten"]) == [None]
        then = desk.now
        desk.send(*recent, outcome(case_id="c1"))
        desk.wait(days=15)
        assert desk.training() == {"forgotten": 1, "open": 1, "other": 1}
        assert erase(desk, ["c1"]).decisions == ["forgotten", "open"]
        assert desk.training() == {"other": 1}
        revisions = len(desk.records("labels"))
    with desk:
        desk.send(*old, at=START)
        desk.send(*recent, at=then)
        desk.send(decision("new", case_id="c1"), outcome(case_id="c1"), outcome(decision_id="open"))
        desk.wait(days=15)
        assert desk.training() == {"other": 1} and len(desk.records("labels")) == revisions
        assert desk.processor.metrics.partitions[0].levels["open_decisions", "support"] == 1
    assert (
        visible(desk.settings, desk.folder)
        == visible(desk.settings, desk.folder, then + timedelta(days=1))
        == {"other", "c2"}
    )


def test_the_state_file_holds_nothing_of_what_was_erased(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:

        def in_state():
            return any(b"SECRET" in file.read_bytes() for file in desk.folder.glob("state.sqlite*"))

        desk.send(decision("d1", case_id="c1", candidates=["SECRET"] * 2000), outcome("SECRET", case_id="c1"))
        desk.send(outcome("SECRET", decision_id="never decided", case_id="c1"))
        desk.wait(minutes=6)
        assert in_state()
        erase(desk, ["c1"])
        assert not in_state()


def test_an_erased_decisions_outcome_does_not_pass_to_an_earlier_one(tmp_path):
    with Desk(tmp_path, SETTINGS.replace("requires", 'attribution = "last"\nrequires')) as desk:
        for record in (decision("d1", case_id="c1"), outcome(0, case_id="c1"), decision("d2", case_id="c1")):
            desk.send(record)
            desk.wait(hours=1)
        desk.send(outcome(1, case_id="c1"))
        then = desk.now
        erase(desk, decisions=["d2"])
        desk.send(outcome(1, case_id="c1"), at=then)
        desk.wait(days=15)
        assert desk.training() == {"d1": 0}


def test_another_cases_decisions_are_spared(tmp_path):
    score = {"type": "recommendation", "path": "support", "model": "m", "model_version": 1}
    with Desk(tmp_path, SETTINGS.replace("requires", 'link_wait = "1s"\nrequires')) as desk:
        desk.send(score | {"decision_id": "moved", "case_id": "c1"}, decision("named", case_id="c2"))
        desk.wait(minutes=1)
        desk.send(decision("moved", case_id="c2"), outcome(decision_id="named", case_id="c1", target="wrong"))
        plan = erase(desk, ["c1", "typo"])
        assert (plan.decisions, plan.unseen) == ([], ["typo"])
        assert visible(desk.settings, desk.folder) == {"moved", "named", "c2"}


def test_a_path_that_has_left_the_settings_can_be_erased_from_and_an_unknown_one_cannot(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1"), outcome(decision_id="d1"))
        desk.wait(days=15)
    with Desk(tmp_path, SETTINGS.replace("support", "other"), desk.now) as desk:
        with pytest.raises(SidecarError, match="suport"):
            erase(desk, ["d1"], path="suport")
        with pytest.raises(SidecarError, match="1 to 1024"):
            erase(desk, [""])
        erase(desk, ["d1"])
        assert desk.training() == {}


def test_an_id_that_another_case_has_had_too_is_erased_for_this_case_alone(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1", case_id="c1", candidates=["SECRET"]), outcome(case_id="c1"))
        desk.wait(days=50)
        desk.send(decision("d1", case_id="c2"), outcome(0, case_id="c2"))
        plan = erase(desk, ["c1"])
        assert (plan.decisions, plan.shared, plan.unseen) == ([], ["d1"], [])
        assert desk.training() == {} and not holds_secret(desk.folder)
        desk.wait(days=15)
        assert desk.training() == {"d1": 0}


def test_entries_from_before_pseudonyms_are_covered_and_the_journal_never_has_the_id(tmp_path):
    (tmp_path / "privacy.key").write_text(KEY)
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(b"about SECRET", outcome([], case_id="SECRET"), b"KEPT")
        desk.send(decision("d1", case_id="c2"), outcome([], case_id="SECRET", decision_id="d1"))
    with Desk(tmp_path, PRIVATE.replace("[privacy]", "[privacy]\naccept_key_change = true")) as desk:
        assert erase(desk, ["SECRET"]).unseen == []
        ledger = b"".join(file.read_bytes() for file in desk.folder.glob("*.jsonl"))
        assert b"SECRET" not in ledger and b"KEPT" in ledger and "d1" in desk.labels()


def test_it_is_not_done_until_the_clock_has_passed_it(tmp_path):
    with Desk(tmp_path, SETTINGS) as desk:
        desk.send(decision("d1"))
        desk.wait(hours=1)
        plan = erase(desk, decisions=["d1"])
    with open_ledger(desk.settings) as ledger:
        assert plan.is_done(ledger)
        ledger.clock -= timedelta(microseconds=1)
        assert not plan.is_done(ledger)


def test_a_replay_honours_an_erasure_in_its_input(tmp_path):
    records = [decision("d1", case_id="c1"), decision("d2", case_id="c2")]
    records.append({"type": "erasure", "path": "support", "case_id": "c1", "event_time": time.time() + 60})
    (file := tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
    replay(settings := parse_settings(SETTINGS), [(file, None)], tmp_path / "out")
    assert visible(settings, tmp_path / "out") == {"d2", "c2"}


@pytest.mark.server
def test_the_command_erases_a_pseudonymous_case_from_an_embedded_sidecar(tmp_path):
    (tmp_path / "privacy.key").write_text(KEY)
    command = ["erase", "--config", "sidecar.toml", "--case", "SECRET"]
    with Sidecar(tmp_path, PRIVATE, SIDECAR_HTTP__TOKEN="s3cret") as sidecar:
        sidecar.post([decision("d1", case_id="SECRET"), decision("d2")], Authorization="Bearer s3cret")
        assert "decision 'd1'" in sidecar.cli(*command, "--dry-run").stdout and sidecar.records("journal") == []
        result = sidecar.cli(*command)
        assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "Erased."), result.stderr
        assert [line["decision_id"] for line in sidecar.records("training") if line["retracted"]] == ["d1"]
        assert "SECRET" not in json.dumps(sidecar.records("journal"))


def test_on_kafka_posted_records_join_and_a_forgotten_archived_case_is_erased(tmp_path, kafka, redis_server, prefix):
    (tmp_path / "privacy.key").write_text(KEY)
    text = PRIVATE.replace('"14d"', '"2s"\ngrace = "0s"').replace("requires", 'keep = "1s"\nrequires')
    text += f'\n[archive]\nlocation = "{tmp_path}/archive"\ntrim_after = "0s"\n'
    with Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix) as live:
        worker = live.start_worker()
        wait_for(lambda: worker.get("/readyz")[0] == 200, 120, "the worker")

        def records(**fields):
            return [decision(f"d{n}", case_id=f"c{n % 2}", **fields) for n in range(6)] + [
                outcome(case_id="c0", **fields)
            ]

        def training():
            last = {record["decision_id"]: record for record in live.records("training")}
            return {name for name, record in last.items() if not record.get("retracted")}

        soon = time.time() + 8  # So that no decision is forgotten before a slow producer has sent its outcome.
        assert (
            call(worker.port, "/v1/records", [*records(event_time=soon), decision("bad", selected=None)]).status == 200
        )
        live.send(outcome(case_id="c1", event_time=soon))  # In the clear, straight to its topic.
        live.flush()
        wait_for(lambda: len(training()) == 6, 120, "the labels to mature")
        wait_for(lambda: worker.metric("provenance_open_decisions") == 0, 120, "them to be forgotten")
        [entry] = live.records("quarantine")
        assert (entry["decision_id"], entry["reason"]) == ("bad", "invalid")

        cli = Sidecar(tmp_path, text, **live.environment).cli
        live.send({"type": "action", "path": "suport", "decision_id": "d2", "action": "SECRET", "event_time": 2e9})
        live.catch_up()
        assert archive(live.settings).trimmed["labels"]  # From here on, only the archive knows the case's decisions.
        assert "SECRET" in cli("quarantine", "list", "--config", "sidecar.toml", "--json").stdout
        erasing = cli("erase", "--config", "sidecar.toml", "--case", "c0")
        assert erasing.returncode == 0, erasing.stderr
        assert "SECRET" not in cli("quarantine", "list", "--config", "sidecar.toml", "--json").stdout
        assert training() == {"d1", "d3", "d5"}
        call(worker.port, "/v1/records", records()[::2])
        live.catch_up()
        assert worker.metric("provenance_records_total", result="erased") == 4
        assert not visible(live.settings) & {"d0", "d2", "d4"}
        assert archive(live.settings).purged
        assert visible(live.settings) >= {"d1", "d3", "d5"}
