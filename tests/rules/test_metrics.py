"""What the rules count, as Prometheus would read it."""

from sidecar.runtime.metrics import VALUES_PER_LABEL
from tests.rules.desk import SILENT, START, at


def test_what_alerts_rely_on_is_exported_from_zero(desk_with):
    desk = desk_with(publish=False)
    path = {"path": "support"}
    series = {
        "records_total": {"type": "outcome", "result": "quarantined"},
        "decisions_total": path,
        "parts_total": path | {"part": "policy", "result": "missing"},
        "awaiting": path | {"part": "action"},
        "outcomes_total": path | {"result": "orphaned"},
        "labels_matured_total": path | {"target": "needed", "observation_state": "censored"},
        "overrides_total": path,
        "open_decisions": path,
        "quarantined_total": path | {"reason": "unknown_policy"},
        "quarantine_resolved_total": path | {"reason": "no_decision"},
        "source_heard_timestamp_seconds": path | {"source": "helpdesk"},
        "clock_timestamp_seconds": {},
    }
    assert {name: desk.metric(name, **labels) for name, labels in series.items()} == dict.fromkeys(series, 0)


def test_a_part_is_counted_once_even_if_its_gap_heals(desk):
    desk.recommend("d1")
    desk.select("d1")
    assert (desk.metric("decisions_total"), desk.metric("awaiting", part="action")) == (1, 1)
    assert (desk.metric("parts_total", result="linked"), desk.metric("parts_total", result="missing")) == (3, 0)
    desk.wait(minutes=6)
    assert (desk.metric("awaiting"), desk.metric("parts_total", part="action", result="missing")) == (0, 1)
    desk.act("d1")
    assert (desk.metric("decisions_total"), desk.metric("parts_total")) == (1, 4)
    assert desk.metric("quarantined_total", reason="missing_action") == desk.metric("quarantine_resolved_total") == 1


def test_an_outcome_is_counted_once_however_many_labels_it_is_on(desk):
    desk.decide("d1", case_id="c")
    desk.report_case("c")
    desk.decide("d2", case_id="c")
    desk.report_case("c")
    assert (desk.metric("outcomes_total", result="joined"), desk.metric("outcomes_total")) == (1, 1)


def test_an_orphan_is_counted_when_it_is_quarantined_and_not_again_when_it_heals(desk):
    desk.report("early")
    desk.report("orphan")
    desk.report("d1", target="undeclared")
    desk.wait(minutes=1)
    assert desk.metric("outcomes_total") == 1
    desk.decide("early", event_time=START)
    desk.wait(hours=1)
    desk.decide("orphan", event_time=START)
    assert (desk.metric("outcomes_total", result="joined"), desk.metric("outcomes_total", result="orphaned")) == (1, 2)


def test_a_label_matures_once_and_a_decision_is_overridden_once(desk):
    desk.decide("d1")
    for action in ("refund", "specialist", "refund"):
        desk.wait(hours=1)
        desk.act("d1", action)
    desk.wait_until_mature()
    desk.report("d1", "board")
    assert desk.metric("labels_matured_total") == desk.metric("labels_matured_total", observation_state="unobserved")
    assert desk.metric("labels_matured_total") == desk.metric("overrides_total") == 1


def test_every_record_is_counted_under_one_result(desk):
    desk.decide("d1")
    desk.select("d1")
    desk.select("d1", "conflicting")
    desk.select("d2", path="undeclared")
    desk.send(b"garbage")
    counts = [desk.metric("records_total", result=result) for result in ("accepted", "duplicate", "quarantined")]
    assert counts == [4, 1, 3]


def test_the_clock_and_how_far_a_source_has_reported(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.wait(hours=2)
    desk.heartbeat(event_time=at(hours=1))
    desk.heartbeat(event_time=START)
    desk.report("d1", event_time=at(hours=9))
    assert desk.metric("source_heard_timestamp_seconds", source="reopened") == at(hours=1).timestamp()
    assert desk.metric("source_heard_timestamp_seconds", source="helpdesk") == at(hours=2).timestamp()
    assert desk.metric("clock_timestamp_seconds") == at(hours=2).timestamp()


def test_a_subgroup_has_no_series_until_it_has_min_group_decisions(desk_with):
    desk = desk_with(path='attributes = ["region"]\naudit.min_group = 3')
    for number, action in enumerate(["specialist", "general_queue", "specialist"]):
        assert not [sample for sample in desk.samples() if "north" in sample.labels.values()]
        desk.decide(f"d{number}", action, attributes={"region": "north"})
    assert desk.metric("actions_total", group="north", action="specialist") == 2


def test_outcomes_are_counted_by_source_as_joined_orphaned_or_refused(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.report("d2")
    desk.report("d1", value="NA")
    desk.report("d1", "stranger")
    desk.wait(hours=1)
    for result in ("joined", "orphaned", "refused"):
        assert desk.metric("source_outcomes_total", source="helpdesk", result=result) == 1
    assert desk.metric("source_outcomes_total", source="other") == 1
    assert desk.metric("source_outcomes_total", source="board") == 0


def test_no_producers_text_becomes_a_label_without_a_cap(desk_with):
    desk = desk_with(path='attributes = ["region"]\naudit.min_group = 1')
    for number in range(VALUES_PER_LABEL + 5):
        desk.decide(f"text{number}", attributes={"region": f"r{number}"})
    desk.select("d1", path="text")
    desk.report("text1", source="text")
    desk.report("text1", target="text")
    desk.heartbeat("text")
    assert not [sample for sample in desk.samples() if "text" in "".join(sample.labels.values())]
    assert desk.metric("actions_total", group="other") == 5
