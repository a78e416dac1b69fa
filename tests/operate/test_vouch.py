from datetime import UTC, datetime, timedelta

import pytest

from sidecar.errors import SidecarError
from sidecar.operate.outages import may_hide_a_report
from sidecar.rules.ledger import OriginOut, QuarantineEntry
from sidecar.settings import parse_settings
from tests.operate.commands import Commands
from tests.operate.running import SILENT, command_in, day, report, settings
from tests.runtime.replay.files import outcome

GAP = ["feed_outage"]
TWO_PATHS = settings() + settings(name="sales", survey=None)


def words(since, until, *more, source="reopened", reason="the export was sent again"):
    times = ("--from", day(since).isoformat(), "--to", day(until).isoformat())
    return ("vouch", "--source", source, *times, "--reason", reason, *more)


def test_the_command_that_explain_names_mends_the_hole(running):
    sidecar = running(settings())
    sidecar.decide(negative=0, positive=0, later=5)
    sidecar.send(outcome("positive", day(0.5), source="reopened"), report("heartbeat", 3), report("heartbeat", 9))
    assert sidecar.labels() == {"negative": GAP, "positive": GAP, "later": GAP}
    said = sidecar.text(*command_in(sidecar.text("explain", "negative"), "sidecar vouch"))
    assert sidecar.labels() == {"negative": 0, "positive": 1, "later": GAP}
    assert "feed_outage on 2 decisions.\nIt is still open on 1 decision:" in said
    [vouch] = [entry for entry in sidecar.journal("heartbeat") if entry["since"]]
    assert (datetime.fromisoformat(vouch["since"]), vouch["reason"]) == (day(0), "TEXT")


def test_a_gap_on_several_targets_is_counted_until_all_are_covered(running):
    longer = f'[paths.support.targets.churn]\nwindow = "3d"\ngrace = "0s"\nsources.reopened = {{ {SILENT} }}'
    sidecar = running(settings(more=longer))
    sidecar.decide(d1=0)
    sidecar.send(report("heartbeat", 9))
    assert "on 0 decisions.\nIt is still open on 1 decision:\n  1 for the span from" in sidecar.text(*words(0, 0.5))
    result = sidecar.json(*words(0, 3))
    assert (result["gaps_closed"], result["gaps_open"]) == (1, 0)


def test_an_outage_is_mended_only_whole_and_again_by_the_same_words(running):
    sidecar = running(settings())
    sidecar.decide(d1=1)
    sidecar.send(report("heartbeat", 9, since=0), report("outage", 4, since=1))
    assert "still stands: one vouch must span it whole" in sidecar.text(*words(1, 3))
    assert sidecar.labels() == {"d1": GAP}
    for attempt in range(2):
        sidecar.send(report("outage", 4, since=1, event_id=attempt))
        result = sidecar.json(*words(1, 4))
        assert (result["gaps_closed"], len(result["outages_mended"]), sidecar.labels()) == (1, 1, {"d1": 0})


def test_it_refuses_while_the_quarantine_may_hold_an_outcome_that_no_label_knows_of(running):
    sidecar = running(settings())
    sidecar.decide(d1=0, d2=0)
    refused = [outcome("", day(0.5), source="reopened"), outcome("d2", day(0.5), source="reopened", value="NA")]
    sidecar.send(*refused, outcome("", day(0.5)), report("heartbeat", 9))
    with pytest.raises(SidecarError, match=r"nothing was sent.*1 open entry.*invalid \(1\)"):
        sidecar.invoke(*words(0, 2))
    assert len(sidecar.journal("heartbeat")) == 1
    assert len(sidecar.json(*words(0, 2, "--force"))["refused"]) == 1
    assert sidecar.labels() == {"d1": 0, "d2": ["unusable_record"]}


@pytest.mark.parametrize(
    ("fields", "hides"),
    [
        ({"reason": "undecodable", "record_type": None, "path": None, "source": None}, True),
        ({}, True),
        ({"record_type": "outage"}, True),
        ({"reason": "unknown_path", "path": "suport", "decision_id": "d1"}, True),
        ({"reason": "unknown_target", "target": "neded", "decision_id": "d1"}, True),
        ({"decision_id": "d1", "source": None}, True),
        ({"decision_id": "d1", "path": None}, True),
        ({"decision_id": "d1"}, False),
        ({"case_id": "c1", "reason": "future_time"}, False),
        ({"source": "helpdesk"}, False),
        ({"path": "sales"}, False),
        ({"record_type": "decision"}, False),
        ({"reason": "no_decision", "decision_id": "d1"}, False),
    ],
)
def test_which_entries_may_hide_a_report(fields, hides):
    usual = {"reason": "invalid", "record_type": "outcome", "path": "support", "source": "reopened"}
    bare = {"quarantine_id": "q", "status": "open", "detail": "", "origin": OriginOut(), "recorded_time": day(0)}
    rules = parse_settings(TWO_PATHS).rulebook()
    entry = QuarantineEntry(**bare, **usual | fields)
    assert may_hide_a_report(rules, rules.paths["support"], "reopened", entry) is hides


def test_what_cannot_be_vouched_for_is_refused_and_nothing_is_sent(running):
    sidecar = running(TWO_PATHS)
    on_path = ("--path", "support")
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    for arguments, cause in [
        (words(0, 1), "support, sales all have|sales, support all have"),
        (words(0, 1, source="reopend"), "no source 'reopend': choose one of .*reopened"),
        (words(0, 1, "--path", "sales", source="survey"), "path 'sales' declares no source"),
        (words(0, 1, "--path", "suport"), "no path 'suport'"),
        (words(2, 1, *on_path), "is after --to"),
        (words(0, 1, *on_path, "--to", soon), "in the future"),
    ]:
        with pytest.raises(SidecarError, match=cause):
            sidecar.invoke(*arguments)
    for reason, cause in [(" ", "it is empty"), ("x" * 1001, "at most 1000"), ("\udcff", "UTF-8")]:
        result = sidecar.invoke(*words(0, 1, *on_path, reason=reason))
        assert result.exit_code == 2 and cause in result.output
    assert sidecar.journal("heartbeat") == []
    assert "on path support" in (said := sidecar.text(*words(0, 1, source="survey")))
    assert "No target reads this source's silence" in said


def test_it_needs_a_sidecar_that_is_up_and_runs_these_settings(running, tmp_path):
    (config := tmp_path / "never run.toml").write_text(settings())
    with pytest.raises(SidecarError, match="no embedded sidecar has run"):
        Commands(config).invoke(*words(0, 1))
    sidecar = running(settings())
    sidecar.process.stop()
    with pytest.raises(SidecarError, match="nothing was sent"):
        sidecar.invoke(*words(0, 1, "--wait", 1))
    sidecar.config.write_text(settings(survey=None))
    with pytest.raises(SidecarError, match="not running these settings"):
        sidecar.invoke(*words(0, 1))
