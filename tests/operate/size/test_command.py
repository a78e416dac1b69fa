"""`sidecar size` on small samples, whose answers can be worked out by hand."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sidecar.errors import SidecarError
from tests.operate.commands import Commands

START = datetime(2025, 3, 1, tzinfo=UTC)
DAY_S = 86_400
CARDS = """
[paths.cards]
requires = []
keep = "10d"
[paths.cards.targets.fraud]
window = "89d"
grace = "1d"
sources.bank = { kind = "exposed", silence = 0, silence_means = "all fraud is disputed" }
"""
LOGINS = """
[paths.logins]
requires = []
keep = "forever"
[paths.logins.targets.stolen]
window = "1h"
sources.alarms = { kind = "exposed" }
"""


def decisions(count, path="cards", **fields):
    made = ({"type": "decision", "path": path, "decision_id": f"{path}-{n}", "selected": "go"} for n in range(count))
    return [one | {"event_time": START.isoformat()} | fields for one in made]


def outcomes(count, days):
    fields = {"type": "outcome", "target": "fraud", "source": "bank", "value": 1}
    return decisions(count, **fields, event_time=(START + timedelta(days=days)).isoformat())


@pytest.fixture
def size(tmp_path):
    def run(records, *words, settings=CARDS, rate=10, how="json"):
        (tmp_path / "sidecar.toml").write_text(settings)
        (tmp_path / "sample.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return getattr(Commands(tmp_path / "sidecar.toml"), how)(
            "size", "--rate", rate, *words, tmp_path / "sample.jsonl"
        )

    return run


def codes(plan):
    return [caveat["code"] for caveat in plan["caveats"]]


def topic(plan, name):
    return next(one for one in plan["topics"] if one["topic"] == name)


def test_a_sample_of_one_moment_is_run_on_until_its_labels_mature_and_are_forgotten(size):
    plan = size(decisions(20))
    assert plan["paths"][0]["open_decisions"] == pytest.approx(10 * 100 * DAY_S, rel=0.001)
    each = {name: topic(plan, name)["messages_per_decision"] for name in ("labels", "training", "quarantine")}
    assert each == {"labels": 2, "training": 1, "quarantine": 0}  # Its silent source is taken to be alive.
    assert topic(plan, "decisions")["retained_bytes"] == pytest.approx(30 * topic(plan, "decisions")["bytes_per_day"])
    assert codes(plan) == ["small_sample", "no_outcomes"]
    assert "too high" in plan["caveats"][0]["text"]


def test_an_outcome_counts_only_from_when_it_comes(size):
    none, late, early = (size(decisions(20) + more) for more in ([], outcomes(20, 89), outcomes(20, 1)))
    # Redis rounds a value up to a block of its allocator, which can hide an outcome.
    added = [plan["kvrocks_disk_bytes"] - none["kvrocks_disk_bytes"] for plan in (late, early)]
    assert added[0] == pytest.approx(added[1] * 11 / 99, rel=0.25)
    assert added[0] > 0
    assert (codes(late), codes(early)) == (["small_sample"], ["small_sample", "ends_early"])


def test_the_store_grows_with_the_rate_and_larger_batches_compress_better(size):
    slow, fast = (size(decisions(250), rate=rate) for rate in (1, 100_000))
    assert fast["redis_ram_bytes"] == pytest.approx(100_000 * slow["redis_ram_bytes"])
    assert topic(fast, "labels")["bytes_per_day"] < 50_000 * topic(slow, "labels")["bytes_per_day"]
    assert "rough" in slow["caveats"][0]["text"]  # It was enough for a dictionary.


def test_paths_share_the_rate_as_in_the_sample_and_what_is_kept_for_ever_has_a_horizon(size):
    records, settings = decisions(10) + decisions(30, "logins"), CARDS + LOGINS
    cards, logins = size(records, "--days", 20, settings=settings)["paths"]
    assert [(one["decisions_per_s"], one["grows"]) for one in (cards, logins)] == [(2.5, False), (7.5, True)]
    assert cards["open_decisions"] == pytest.approx(2.5 * 100 * DAY_S, rel=0.001)
    assert logins["open_decisions"] == pytest.approx(7.5 * 20 * DAY_S, rel=0.01)
    text = size(records, "--days", 20, settings=settings, how="text")
    assert [line.split()[0] for line in text.splitlines() if line.endswith(" *")][:2] == ["logins", "labels"]
    assert "shown after 20 days" in text
    assert "no_decisions" in codes(size(decisions(10), settings=settings))


def test_trimmed_topics_stop_growing(size):
    archive = '[archive]\nlocation = "archive"\ntrim_after = "7d"\n'
    kept, trimmed = (topic(size(decisions(5), settings=CARDS + more), "labels") for more in ("", archive))
    assert (kept["grows"], trimmed["grows"]) == (True, False)
    assert kept["retained_bytes"] == pytest.approx(365 * kept["bytes_per_day"])
    assert 7 <= trimmed["retained_bytes"] / trimmed["bytes_per_day"] <= 8.01


def test_a_load_too_large_for_one_ledger_says_so(size):
    plan = size(decisions(5), rate=10_000_000)
    assert (plan["compute"]["partitions"], codes(plan)[-1]) == (256, "too_many_workers")


def test_a_mapped_csv_file_is_read_and_its_own_topic_is_not_counted(tmp_path):
    mapping = """
        [inputs.payments]
        topic = "payments"
        [[inputs.payments.records]]
        type = "decision"
        path = "cards"
        decision_id = { body = "id" }
        selected = { body = "verdict" }
        event_time = { body = "at" }
    """
    (tmp_path / "sidecar.toml").write_text(CARDS + mapping)
    (file := tmp_path / "a.csv").write_text("id,verdict,at\n" + "".join(f"{n},go,{START.isoformat()}\n" for n in "abc"))
    plan = Commands(tmp_path / "sidecar.toml").json("size", "--rate", 1, "--input", "payments", file)
    assert (plan["sample_decisions"], topic(plan, "decisions")["bytes_per_day"]) == (3, 0)


def test_a_sample_that_does_not_fit_the_settings_is_named(size):
    assert {"refused", "orphans"} <= set(codes(size(decisions(2) + decisions(5, "typo") + outcomes(9, 1))))
    with pytest.raises(SidecarError, match="no decision to measure, among 5 records of which 5 are refused"):
        size(decisions(5, "typo"))
    with pytest.raises(SidecarError, match="among 0 records"):
        size([])


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "inf", "1e30", "2,000", "fast"])
def test_a_bad_rate_is_refused(size, rate):
    result = size(decisions(1), rate=rate, how="invoke")
    assert (result.exit_code, "--rate" in result.output) == (2, True)
