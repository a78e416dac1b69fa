import pytest

from sidecar.errors import SidecarError
from tests.operate.running import command_in, day, report, settings
from tests.runtime.replay.files import decision, outcome

DISMISS = ("quarantine", "dismiss", "--reason", "checked with the desk")
UNUSABLE = ["unusable_record"]


@pytest.fixture
def sidecar(running):
    sidecar = running(settings())
    sidecar.send(
        *(decision(name, day(0)) for name in ("named", "contested", "typo")),
        decision("of a case", day(0), case_id="c"),
        decision("contested", day(0), selected="other"),
        outcome("named", day(0.5), source="reopened", value="NA"),
        outcome(None, day(0.5), case_id="c", source="reopened", value="NA"),
        outcome("typo", day(0.5), source="reopend"),
        b"garbage",
        report("heartbeat", 9, since=0),
    )
    return sidecar


def test_the_command_that_explain_names_closes_the_gap_and_the_journal_keeps_why(sidecar):
    before = sidecar.labels()
    assert (before["named"], before["of a case"], before["contested"]) == (UNUSABLE, UNUSABLE, ["conflict"])
    for name in ("named", "of a case", "contested"):
        said = sidecar.text(*command_in(sidecar.text("explain", name), "sidecar quarantine dismiss"))
        assert said.startswith("Dismissed 1 entry") and f"gap {before[name][0]} closes" in said
        assert sidecar.labels()[name] == 0
    assert [entry["reason"] for entry in sidecar.journal("dismissal")] == ["TEXT"] * 3
    assert sidecar.open_reasons() == {"undecodable": 1, "unknown_source": 1}


def test_a_dismissed_gap_stays_on_its_label(sidecar):
    assert "keep their gap" in sidecar.text(*DISMISS, "--entry-reason", "unknown_source")
    assert "unknown_source" not in sidecar.open_reasons()
    [explained] = sidecar.json("explain", "typo")["labels"]
    assert explained["label"]["gaps"] == ["unknown_source"]
    assert 'formerly = ["reopend"]. Its entry was dismissed' in explained["why"][1]


def test_filters_choose_and_a_dry_run_changes_nothing(sidecar):
    def chosen(*options):
        result = sidecar.json(*DISMISS, "--entry-reason", "invalid", "--entry-reason", "undecodable", *options)
        return {group["reason"]: len(group["quarantine_ids"]) for group in result["groups"]}

    before = sidecar.open_reasons()
    assert chosen("--dry-run") == {"invalid": 2, "undecodable": 1}
    assert chosen("--dry-run", "--path", "support") == chosen("--dry-run", "--target", "needed") == {"invalid": 2}
    assert chosen("--as-of", day(0).isoformat()) == {}
    assert (sidecar.open_reasons(), sidecar.journal("dismissal")) == (before, [])
    assert chosen() == {"invalid": 2, "undecodable": 1}
    assert sidecar.open_reasons() == {"conflict": 2, "unknown_source": 1}


def test_nothing_is_dismissed_by_accident(sidecar):
    for options, cause in [
        (DISMISS, "--id or --entry-reason"),
        ((*DISMISS, "--path", "support"), "--id or --entry-reason"),
        (("quarantine", "dismiss", "--entry-reason", "invalid"), "--reason"),
        (("quarantine", "dismiss", "--entry-reason", "invalid", "--reason", ""), "it is empty"),
        (("quarantine", "dismiss", "--entry-reason", "conflict", "--reason", "invalid"), "your own words"),
    ]:
        result = sidecar.invoke(*options)
        assert result.exit_code == 2 and cause in result.output
    with pytest.raises(SidecarError, match="no open entry has the id ''"):
        sidecar.invoke(*DISMISS, "--id", "")
    assert sidecar.journal("dismissal") == []


def test_a_replayed_folder_is_mended_in_its_files(replayed):
    with pytest.raises(SidecarError, match=r"replayed folder.*`sidecar replay` again"):
        replayed(decision("d1"), b"garbage").invoke(*DISMISS, "--entry-reason", "undecodable")
