import pytest
from msgspec.structs import replace

from sidecar.kafka.input_problems import InputProblem
from sidecar.ledger.clock_reports import ClockReport, InputReport
from sidecar.operate.status import describe, of_reports
from tests.operate.running import day, settings
from tests.operate.running import report as heartbeat
from tests.rules.desk import at
from tests.runtime.replay.files import decision
from tests.services import wait_for

NOW = at(hours=1)


def report(partition, clock=NOW, written=NOW, read=NOW, lag=0, log_lag=0, rules="ours", number=None, problem=None):
    inputs = [
        InputReport("p.decisions", partition, written, 1),
        InputReport("p.outcomes", number or partition, read, lag, problem),
    ]
    return ClockReport(partition, 2, clock, written, rules, inputs, log_lag, 10)


def test_a_sidecar_that_keeps_up():
    found = of_reports("topics", [report(0, at(minutes=59, seconds=58), lag=3), report(1, lag=4)], "ours", NOW)
    assert [" ".join(line.split()) for line in describe(found).splitlines() if line] == [
        "Ledger topics",
        "Clock 2025-03-01T00:59:58Z, 2.0 s behind the time of day",
        "Held back by nothing",
        "Rules those of these settings",
        "Sweep nothing left to revise",
        "Open decisions 20",
        "Log lag 0",
        "Input partitions read up to lag",
        "p.decisions 2 2025-03-01T01:00:00Z 2",
        "p.outcomes 2 2025-03-01T01:00:00Z 7",
    ]


@pytest.mark.parametrize(
    ("reports", "culprit"),
    [
        ([], "none has reported yet"),
        ([report(0, at(), at()), report(1, at(), at())], "none has reported for 60.0 min"),
        ([report(0)], "partition 1 of the join: its worker is down"),
        ([report(0, at(), at(), at(), 900), report(1, at())], "partition 0 of the join: its worker is down"),
        ([report(0, at()), report(1, at(), read=at(), lag=900)], "p.outcomes partition 1, read up to 2025-03-01T00:00"),
        ([report(0, None), report(1, None, read=None)], "p.outcomes partition 1, not read yet"),
        (
            [report(0, at()), report(1, at(), read=at(), number=-1, problem=InputProblem.ABSENT)],
            "p.outcomes, which does not exist",
        ),
        ([report(0, at()), report(1, at(), log_lag=70)], "partition 1 of the join, with 70 offsets"),
    ],
)
def test_what_holds_the_clock_back(reports, culprit):
    assert culprit in of_reports("topics", reports, "ours", NOW).held_back_by


def test_one_partition_on_other_rules_is_noticed():
    assert of_reports("topics", [report(0), report(1, rules="theirs")], "ours", NOW).same_rules is False


def test_a_sweep_is_summed_over_the_partitions():
    reports = [replace(report(number), unrevised_decisions=600) for number in range(2)]
    assert "1,200 decisions still to revise" in describe(of_reports("topics", reports, "ours", NOW))


def test_an_embedded_sidecar_says_when_its_sweep_has_revised_every_label(running):
    sidecar = running(settings())
    sidecar.send(*(decision(number, day(0)) for number in range(3000)), heartbeat("heartbeat", 9, since=0))
    sidecar.start(settings('train_on = ["adjudicated"]'))
    wait_for(lambda: "nothing left to revise" in sidecar.text("status"), 60, "the sweep")
    assert {label["eligible"] for label in sidecar.process.labels().values()} == {False}


def test_a_replayed_ledger_has_a_clock_and_is_not_late(replayed):
    found = replayed(decision("d1")).json("status")
    assert (found["clock"], found["same_rules"]) == ("2025-03-01T00:00:00Z", True)
    assert (found["delay_seconds"], found["held_back_by"]) == (None, None)
