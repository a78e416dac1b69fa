"""Over random traffic: the same settings give the same labels, and others give what a replay of the input would."""

import json
import os
import random
from collections import Counter
from datetime import timedelta

import pytest

from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.operate.rebuild.ledgers import differences, final, open_entries, rebuilt, training
from tests.runtime.embedded.desk import Desk
from tests.traffic import START, Traffic, settings_text

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("SIDECAR_TEST_SEEDS", 6)))
PSEUDONYMS = f'\n[privacy]\npseudonymise = ["case_id"]\nkey = "{"k" * 32}"\n'


def text_of(seed):
    return settings_text(keep=['"forever"', '"1h"', '"6h"'][seed % 3]) + PSEUDONYMS * (seed % 4 == 3)


def traffic_of(seed):
    """The ids of the first round come back in a second, and now and then a case or a decision is erased."""
    chance = random.Random(seed)
    end = START + timedelta(hours=chance.choice([12, 20, 60, 75, 120]))
    traffic = Traffic(seed, untidy=0.2).generate(cases=25, span=15)
    again = Traffic(seed + 1000, untidy=0.2).generate(cases=8, span=15, start=START + timedelta(hours=56))
    traffic += [item for item in again if item[1]["type"] != "policy"]
    for recorded, record in chance.sample([item for item in traffic if item[1].get("case_id")], 2):
        time, field = recorded + timedelta(hours=chance.uniform(0, 30)), chance.choice(["case_id", "decision_id"])
        if record.get(field):
            erasure = {"type": "erasure", "path": record["path"], field: record[field], "event_time": time.isoformat()}
            traffic.append((time, erasure))
    return sorted((item for item in traffic if item[0] <= end), key=lambda item: item[0]), end


def replayed(folder, name, text, traffic, end):
    records = (json.dumps(record | {"recorded_time": time.isoformat()}) + "\n" for time, record in traffic)
    (file := folder / "events.jsonl").write_text("".join(records))
    replay(parse_settings(text), [(file, None)], folder / name, end)
    return folder / name


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_settings_give_the_same_labels_even_a_second_time(tmp_path, seed):
    old = replayed(tmp_path, "old", text := text_of(seed), *traffic_of(seed))
    new = rebuilt(old, text)
    newer = rebuilt(new, text, "again")
    assert final(old)
    assert differences(old, new) == differences(old, newer) == []
    assert training(new) == training(old) == training(newer)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_an_embedded_ledger_keeps_its_labels_entries_and_dismissals(tmp_path, seed):
    (traffic, end), chance = traffic_of(seed), random.Random(seed)
    with Desk(tmp_path, text := text_of(seed)) as desk:
        desk.storage.store._db.execute("PRAGMA synchronous = OFF")
        for hour in range(0, (end - START) // timedelta(hours=1), 2):
            desk.now = START + timedelta(hours=hour + 2)
            due = [record for time, record in traffic if timedelta(0) < desk.now - time <= timedelta(hours=2)]
            desk.send(*(json.dumps(record).encode() for record in due))
            desk.wait(minutes=1)
            dismissal = {"type": "resolution", "reason": "looked into"}
            desk.send(*(dismissal | {"entry": one} for one in open_entries(desk.folder) if chance.random() < 0.05))
        desk.wait(days=1)
    new = rebuilt(desk.folder, text)
    assert differences(desk.folder, new) == []
    assert training(new) == training(desk.folder)

    def reasons(folder):
        return Counter((one["reason"], one["decision_id"]) for one in open_entries(folder) if one["subject"] == "gap")

    assert reasons(new) == reasons(desk.folder)


@pytest.mark.parametrize("seed", SEEDS)
def test_other_settings_give_no_value_that_a_replay_of_the_input_would_not(tmp_path, seed):
    traffic, _ = traffic_of(seed)
    end, text = traffic[-1][0] + timedelta(hours=6), text_of(seed)  # By then no record waits.
    old = replayed(tmp_path, "old", text, traffic, end)
    longer = text.replace('window = "28800000ms"', 'window = "14h"').replace('window = "7200000ms"', 'window = "9h"')
    new, truth = final(rebuilt(old, longer)), final(replayed(tmp_path, "truth", longer, traffic, end))
    assert new.keys() == truth.keys()
    values = {key: label["value"] for key, label in new.items() if label["value"] is not None}
    assert values == {key: truth[key]["value"] for key in values}
    assert len(values) >= 0.7 * sum(label["value"] is not None for label in truth.values())
