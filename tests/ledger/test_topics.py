import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.evidence.export import export
from sidecar.evidence.gate.run import CHECKS
from sidecar.evidence.measures.run import measure
from sidecar.ledger import open_ledger
from tests.evidence.desk import day
from tests.ledger.published import Published, busy
from tests.services.registry import Registry


def answers(desk, ledger):
    with open_cohort(desk.settings, ledger) as cohort:
        manifest = export(cohort, desk.folder / "export", CHECKS, "a trial")
        return cohort.size, measure(cohort)["outcome_rate"], manifest


def test_topics_in_json_and_then_avro_give_what_the_folder_gives(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix).advance(12)
    with Registry() as registry:
        desk.configure(f'{desk.config.read_text()}\n[registry]\nurl = "{registry.url}"')
        topics.advance(40)
        assert f"{prefix}.labels-value" in registry.subjects
        assert answers(desk, None) == answers(desk, desk.ledger)
    desk.configure(desk.config.read_text().partition("[registry]")[0])
    with pytest.raises(SidecarError, match=r"set registry\.url"):
        answers(desk, None)


def test_a_tombstone_reads_as_the_retraction_that_a_folder_holds(desk, kafka, prefix):
    Published(busy(desk), kafka, prefix).advance(40)

    def retractions(folder):
        with open_ledger(desk.settings, folder) as ledger:
            return sorted(line for _, head, line in ledger.heads("training") if head.retracted)

    in_folder = retractions(desk.ledger)
    assert in_folder and retractions(None) == in_folder


def test_an_open_ledger_stays_at_its_clock_while_the_topics_grow(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix)
    with open_cohort(desk.settings) as cohort:
        assert (cohort.size, cohort.scope.as_of) == (0, None)
    topics.advance(12)
    with open_ledger(desk.settings) as ledger:
        topics.advance(30)
        assert max(head.recorded_time for _, head, _ in ledger.scan("labels")) <= ledger.clock == day(12)
