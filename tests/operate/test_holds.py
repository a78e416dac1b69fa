"""`sidecar hold` and `sidecar gate --enforce`, on an embedded sidecar and on real Kafka."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.native import parse_json
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Origin
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.settings import load_settings
from tests.live import Deployment
from tests.operate.commands import Commands
from tests.rules.desk import settings_text
from tests.runtime.replay.files import decision, outcome

NOW = datetime.now(UTC).replace(microsecond=0)
STRICT = settings_text('requires = []\nkeep = "5d"', 'grace = "0s"', window="1d")
"""The gate blocks on `selective_observation`, since a third of the decisions have no outcome."""
LENIENT = STRICT + "[paths.support.gate]\nmin_observed = 0.5\n"
OLD, RECENT, OUTSIDE = ({f"{name}{n}" for n in range(4)} for name in ("old", "recent", "outside"))


def ago(days):
    return NOW - timedelta(days=days)


def period(since=21, until=2):
    return "--from", ago(since).isoformat(), "--to", ago(until).isoformat()


def history():
    """Records with their recorded times. By now the sidecar has forgotten all but the recent decisions."""
    for name, time in (("outside", ago(30)), ("old", ago(20)), ("recent", ago(3))):
        yield from ((time, decision(f"{name}{n}", time)) for n in range(6))
        yield from ((time, outcome(f"{name}{n}", time, value=n % 2)) for n in range(4))


def standing(rows):
    return {name: row for name, row in {row["decision_id"]: row for row in rows}.items() if "retracted" not in row}


@pytest.fixture
def embedded(tmp_path, running):
    (tmp_path / "sidecar.toml").write_text(STRICT)
    settings = load_settings(tmp_path / "sidecar.toml")
    with Storage(settings.embedded.folder) as storage:
        processor = Processor(settings, storage)
        for time, record in history():
            processor.step([[parse_json(to_json(record), Origin("events", 0, 0), time, None)]], time)
    sidecar = running(STRICT)
    sidecar.send(decision("open", NOW))
    return sidecar


@pytest.mark.server
def test_embedded_a_block_holds_a_pass_releases_and_an_operators_hold_outlasts_the_pass(embedded):
    def training():
        return standing(embedded.process.records("training"))

    before, labels = training(), embedded.process.records("labels")
    assert set(before) == OLD | RECENT | OUTSIDE

    blocked = embedded.invoke("gate", "--enforce", "--json", *period(25))
    assert (blocked.exit_code, json.loads(blocked.stdout)["verdict"]) == (1, "block")
    assert "Took out 4 labels" in blocked.stderr and set(training()) == OUTSIDE
    (hold,) = embedded.json("hold")["holds"]
    assert (hold["by"], hold["reason"]) == ("gate", "blocked by selective_observation")
    assert embedded.json("status")["holds"] == embedded.json("explain", "old0")["labels"][0]["holds"] == [hold]
    assert all(
        "held by the gate" in " ".join(embedded.text(*words).split()) for words in (["status"], ["explain", "old0"])
    )
    assert embedded.json("explain", "outside0")["labels"][0]["holds"] == []

    embedded.text("hold", *period(4, 2), "--reason", "the vendor's file is in doubt")
    embedded.process.kill()
    embedded.start(LENIENT)
    assert "Put back 4 labels" in embedded.text("gate", "--enforce", *period())
    assert set(training()) == OLD | OUTSIDE
    # No decision was made in the four days that the pass leaves behind, so no hold is left there.
    assert [one["by"] for one in embedded.json("hold")["holds"]] == ["operator"]

    assert embedded.json("hold", "--release", "--reason", "it was sound")["holds"] == []
    assert (training(), embedded.process.records("labels")) == (before, labels)
    assert [entry["by"] for entry in embedded.journal("release")] == ["gate", "operator"]


@pytest.mark.server
def test_a_release_finishes_an_interrupted_one_and_leaves_out_what_was_erased_or_withdrawn(embedded):
    embedded.text("hold", "--reason", "all of it")
    assert standing(embedded.process.records("training")) == {}
    embedded.send(outcome("old0", NOW, consent=False), outcome(None, NOW, case_id="old1", consent=False))
    embedded.text("erase", "--path", "support", "--decision", "old2")
    release = {"type": "release", "path": "support", "target": "needed", "by": "operator", "reason": "over"}
    release = to_json(release | {"event_time": datetime.now(UTC)})

    assert embedded.process.post(release).body["quarantined"] == 1  # A producer may not.
    assert len(embedded.json("hold")["holds"]) == 1
    assert embedded.process.post(to_json([release]), "/v1/control").body["accepted"] == 1
    done = embedded.json("hold", "--release", "--reason", "again")
    assert (done["changed"], done["forgotten_restored"]) == (False, 5)
    assert set(standing(embedded.process.records("training"))) == RECENT | OUTSIDE | {"old3"}


@pytest.mark.server
def test_a_verdict_that_says_nothing_of_the_mature_labels_neither_holds_nor_releases(embedded):
    embedded.config.write_text(LENIENT)
    for words, why in (
        (period(60, 50), "no mature label"),
        (("--from", ago(1).isoformat()), "no mature label"),
        ((), "an open window"),
    ):
        result = embedded.invoke("gate", "--enforce", *words)
        assert result.exit_code == 1 and why in result.output
    result = embedded.invoke("gate", "--enforce", *period(), "--candidate", "v2", "--baseline", "v1")
    assert result.exit_code == 1 and "no hold to release" in result.output
    assert embedded.journal("hold") == embedded.journal("release") == []

    embedded.config.write_text(STRICT)
    with pytest.raises(SidecarError, match="cannot write the metrics"):
        embedded.invoke("gate", "--enforce", *period(), "--metrics", embedded.config.parent / "absent" / "gate.prom")
    assert len(embedded.journal("hold")) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gate", "--enforce"], "no sidecar is there"),
        (["hold", "--reason", "why"], "no sidecar is there"),
        (["gate", "--enforce", "--as-of", "2025-03-01"], "takes no --as-of"),
        (["gate", "--enforce", "--evidence", "independent"], "judges only some labels"),
        (["hold", "--target", "neded"], "there is no target neded"),
    ],
)
def test_what_cannot_be_enforced_is_refused(replayed, words, message):
    with pytest.raises(SidecarError, match=message):
        replayed(decision("d1")).invoke(*words)


def test_a_period_needs_a_reason_and_a_replayed_ledger_has_no_holds(replayed):
    sidecar = replayed(decision("d1"))
    assert all("--reason" in sidecar.invoke("hold", *words).output for words in (["--release"], period()))
    assert sidecar.text("hold") == "Nothing is on hold.\n"


def test_on_kafka_a_block_empties_the_period_a_crash_keeps_the_hold_and_a_pass_brings_it_back(
    tmp_path, kafka, redis_server, prefix
):
    with Deployment(tmp_path, STRICT, kafka.bootstrap, redis_server.url, prefix) as live:
        sidecar = Commands(live.config, environment=live.environment)
        live.create_inputs()
        for time, record in history():
            live.send(to_json(record), record["type"] + "s", recorded=time)
        live.flush()
        worker = live.start_worker()
        live.catch_up()
        before = standing(live.records("training"))
        assert set(before) == OLD | RECENT | OUTSIDE and sidecar.json("status")["open_decisions"] == 6

        assert sidecar.invoke("gate", "--enforce", *period()).exit_code == 1
        assert set(standing(live.records("training"))) == OUTSIDE

        worker.kill()
        release = {"type": "release", "path": "support", "target": "needed", "by": "operator", "reason": "a producer"}
        live.send(to_json(release | {"event_time": NOW}), "decisions")
        for record in (decision("late", ago(3)), outcome("late", ago(3))):
            live.send(to_json(record), record["type"] + "s")
        live.flush()
        worker = live.start_worker()
        live.catch_up()
        assert live.labels()["support", "late", "needed"]["eligible"]
        assert set(standing(live.records("training"))) == OUTSIDE
        assert sidecar.open_reasons() == {"invalid": 1}
        assert worker.metric("provenance_holds", by="gate") == len(sidecar.json("status")["holds"]) == 1

        live.configure(LENIENT)
        sidecar.text("gate", "--enforce", *period())
        assert standing(live.records("training")) == before | {"late": live.labels()["support", "late", "needed"]}
        assert [entry["type"] for entry in live.records("journal")].count("release") == 1
        assert sidecar.json("hold") == {"holds": []}
