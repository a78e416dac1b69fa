"""A ledger that has lost its oldest records answers only for the decisions that it still has whole."""

from datetime import UTC, datetime, timedelta

import pytest

from sidecar.cli.enforcing import _start
from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.measures.run import measure
from sidecar.ledger import open_ledger
from sidecar.ledger.archive.tables import CURRENT
from sidecar.operate.deployment import Deployment
from sidecar.operate.explain.run import describe, explain
from sidecar.rules.ledger import JournalEntry, to_json
from tests.evidence.desk import day
from tests.evidence.untidy import rounded
from tests.ledger.archive.archives import KEPT, archive, rows, set_archive
from tests.ledger.published import Published
from tests.operate.commands import Commands
from tests.operate.rebuild.ledgers import rebuilt

CENTURY = 36_500
SAFE = day(14)
"""The oldest records that are left are of noon on day 12."""


@pytest.fixture
def topics(desk, kafka, prefix):
    """Up to day 12. Of the early labels, only those that are corrected to 1 have a later revision."""
    for name in range(8):
        desk.decide(f"early{name}", at=0.5)
        desk.outcome(f"early{name}", 0, event_id="first")
        desk.decide(f"edge{name}", at=12.5)
        desk.decide(f"late{name}", name % 2, at=15)
    desk.outcome("early0", 1, at=20, corrects="first")
    desk.decide("ahead", at=12.75, recorded_time=day(11.9).isoformat())
    desk.send("heartbeat", 12.5, source="helpdesk")
    return Published(desk, kafka, prefix).advance(12, backdated=True)


def figures(desk, ledger, **period):
    with open_cohort(desk.settings, ledger, **period) as cohort:
        return rounded(to_json(measure(cohort)))


def story(desk, name):
    (found,) = explain(Deployment(desk.settings, None), name, None, None, day(30))
    return found


def test_a_period_that_a_retention_may_reach_is_refused_everywhere(desk, topics):
    topics.retain("labels", CENTURY)
    topics.lose("labels")
    topics.advance(30, backdated=True)
    commands, out = Commands(desk.config), desk.folder / "out"
    for words in (
        ["measure", "--from", day(13.9).isoformat()],
        ["gate"],
        ["export", "--out", out],
        ["sample", "--plan", "--size", 4],
        ["audit"],
        ["report", "--out", out.with_suffix(".html")],
    ):
        with pytest.raises(SidecarError, match=r"labels are gone.*give --from 2026-03-15T00:00:00Z or later"):
            commands.invoke(*words)
    whole = figures(desk, desk.ledger, start=SAFE)
    assert whole["decisions"] == 8
    assert figures(desk, None, start=SAFE) == whole
    assert "early revisions" in describe(story(desk, "early0")) and not story(desk, "late0").may_be_incomplete
    with pytest.raises(SidecarError, match="It may have had one"):
        story(desk, "early1")

    set_archive(desk, KEPT)
    archive(desk)
    assert {row["decision_id"] for row in rows(desk, CURRENT)} == {f"late{name}" for name in range(8)}
    again = rebuilt(rebuilt(desk.folder / "archive", desk.config.read_text()), desk.config.read_text(), "again")
    for ledger in (None, desk.folder / "archive", again):
        assert figures(desk, ledger, start=SAFE)["outcome_rate"] == whole["outcome_rate"]
        with pytest.raises(SidecarError, match="give --from 2026-03-15T00:00:00Z"):
            figures(desk, ledger)


def test_a_scheduled_gate_judges_what_is_whole_and_releases_nothing_else(desk, topics, caplog):
    order = {
        "path": "support",
        "target": "needed",
        "by": "gate",
        "since": day(12.6),
        "until": day(20),
        "as_of": day(12),
    }
    hold = JournalEntry(type="hold", event_time=day(12), recorded_time=day(12), event_id="h", reason="", **order)
    topics.producer.produce(topics.kafka.topic("journal"), to_json(hold), b"hold", 0)
    topics.retain("labels", CENTURY)
    topics.lose("labels")
    # The decision `ahead` is on hold, and its only revision so far is gone. The period seems to be empty.
    topics.advance(22.6, backdated=True)
    with open_cohort(desk.settings, latest=timedelta(days=30), end=day(19)) as cohort:
        assert (cohort.scope.start, cohort.size) == (SAFE, 8) and "is shortened" in caplog.text
        assert _start(cohort) == SAFE
        with pytest.raises(SidecarError, match="the first safe --from is 2026-03-15"):
            figures(desk, cohort.ledger, latest=timedelta(days=30))


def test_a_quarantine_that_has_been_quiet_is_whole_for_as_long_as_its_retention(desk, kafka, prefix):
    desk.outcome("stray", 1)
    topics = Published(desk, kafka, prefix).advance(30)
    topics.retain("quarantine", 400)
    topics.lose("quarantine")
    before = datetime.now(UTC).replace(microsecond=0)
    with open_ledger(desk.settings) as ledger:
        assert before <= ledger.lost_until("quarantine") + timedelta(days=400) <= datetime.now(UTC)
        assert list(ledger.truncation.lost_until) == ["quarantine"]


def test_a_decision_whose_erasure_may_be_lost_is_neither_counted_nor_explained(desk, topics):
    topics.retain("journal", CENTURY)
    topics.lose("journal")
    topics.advance(30, backdated=True)
    for attempt in (lambda: figures(desk, None), lambda: story(desk, "early0")):
        with pytest.raises(SidecarError, match=r"journal are gone.*2026-03-15T00:00:00Z"):
            attempt()
    assert story(desk, "late0").labels
