import json
from datetime import timedelta

from tests.evidence.desk import SILENT, day
from tests.evidence.measures.test_maturity import labels


def test_at_an_age_loaded_outcomes_do_not_show_that_their_source_was_reporting(desk):
    desk.configure(SILENT.replace("silence = 0,", 'silence = 0, max_pause = "2d",'))
    for name in ("quiet", "busy"):
        desk.decide(name)
    for at in range(1, 6):
        desk.outcome("busy", 1, "feed", at)
    assert labels(desk.replay(until=6), age=timedelta(days=3))["quiet"] == ("exposed", 0)

    span = {"since": day(1).isoformat(), "event_time": day(5).isoformat(), "recorded_time": day(5).isoformat()}
    with (desk.ledger / "journal.jsonl").open("a") as journal:
        journal.write(json.dumps({"type": "load", "path": "support", "source": "feed", "format": 1} | span) + "\n")
    manifest = json.loads((desk.ledger / "ledger.json").read_text())
    manifest["sizes"]["journal"] = (desk.ledger / "journal.jsonl").stat().st_size
    (desk.ledger / "ledger.json").write_text(json.dumps(manifest))
    assert labels(desk, age=timedelta(days=3))["quiet"] == ("immature", None)
