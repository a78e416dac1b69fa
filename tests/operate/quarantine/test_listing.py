import json

import pytest

from sidecar.errors import SidecarError
from tests.operate.commands import Commands
from tests.rules.desk import at, settings_text
from tests.runtime.replay.files import decision, outcome


@pytest.fixture
def sidecar(replayed):
    return replayed(
        *(decision(f"s{day}", at(days=day), path="sales") for day in range(3)),
        outcome("healed"),
        decision("healed", recorded_time=at(days=2)),
        outcome("orphan"),
        b"\xff\xfe garbage",
        outcome("erased"),
        decision("erased", at(days=1), type="erasure"),
        as_of=at(days=20),
    )


def test_open_entries_are_grouped_with_the_commonest_reason_first(sidecar):
    listing = sidecar.json("quarantine", "list")
    assert listing["open"] == 5
    assert list(sidecar.open_reasons().items()) == [("unknown_path", 3), ("no_decision", 1), ("undecodable", 1)]
    group = listing["groups"][0]
    assert (group["first_time"], group["last_time"]) == ("2025-03-01T00:00:00Z", "2025-03-03T00:00:00Z")
    assert [json.loads(entry["record"])["decision_id"] for entry in group["examples"]] == ["s2", "s1"]


def test_the_text_gives_the_fix_and_where_to_look(sidecar):
    text = sidecar.text("quarantine", "list", "--examples", 1)
    assert "unknown_path: 3 records" in text and "declare it, or correct the producer" in text
    assert "decision s2, " in text and "0.jsonl line 3" in text and "decision s1" not in text
    assert "base64: " in text


def test_entries_can_be_chosen(sidecar):
    def count(*options):
        return sidecar.json("quarantine", "list", *options)["open"]

    one = sidecar.json("quarantine", "list")["groups"][0]["examples"][0]["quarantine_id"]
    assert (count("--path", "sales"), count("--path", "support"), count("--id", one)) == (3, 1, 1)
    assert count("--reason", "no_decision", "--reason", "undecodable") == 2
    assert count("--reason", "no_decision", "--as-of", "2025-03-02") == 2


@pytest.mark.parametrize("option", ["--path", "--target", "--id"])
def test_a_misspelt_name_does_not_pass_for_an_empty_quarantine(sidecar, option):
    with pytest.raises(SidecarError, match="'typo'"):
        sidecar.invoke("quarantine", "list", option, "typo")


def test_an_empty_ledger_and_none_at_all(replayed, tmp_path_factory):
    assert "no clock yet" in replayed().text("quarantine", "list")
    config = tmp_path_factory.mktemp("bare") / "sidecar.toml"
    config.write_text(settings_text())
    with pytest.raises(SidecarError, match="--ledger"):
        Commands(config).invoke("quarantine", "list")


def test_a_replayed_folder_is_redriven_by_replaying_its_files(sidecar, tmp_path):
    sidecar.config.write_text(settings_text("requires = []") + settings_text("requires = []", name="sales"))
    before = sidecar.open_reasons()
    trial = sidecar.json("quarantine", "redrive", "--dry-run")
    assert (trial["before"], trial["after"]) == (before, {"no_decision": 1, "undecodable": 1})
    assert "The new ledger is in" in sidecar.text("quarantine", "redrive", "--out", tmp_path / "new")
    new = Commands(sidecar.config, "--ledger", tmp_path / "new")
    assert (sidecar.open_reasons(), new.open_reasons()) == (before, trial["after"])
    assert new.json("explain", "s0")["labels"][0]["label"]["observation_state"] == "unobserved"


def test_that_needs_the_files_and_somewhere_to_write(sidecar, tmp_path):
    assert "--out DIR or --dry-run" in sidecar.invoke("quarantine", "redrive").output
    (tmp_path / "0.jsonl").unlink()
    with pytest.raises(SidecarError, match=r"0\.jsonl, which is gone"):
        sidecar.invoke("quarantine", "redrive", "--dry-run")
