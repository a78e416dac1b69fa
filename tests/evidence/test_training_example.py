import json
import subprocess
import sys

from tests.deploy.files import ROOT
from tests.evidence.desk import FORGETFUL, day
from tests.ledger.published import Published, busy


def test_the_example_asks_the_gate_and_forgets_what_was_retracted(desk, kafka, prefix):
    model = desk.folder / "model.json"
    command = [sys.executable, ROOT / "examples/training/train.py", "--config", desk.config, "--out", model]
    command += ["--bootstrap", kafka.bootstrap, "--topic", f"{prefix}.training"]

    topics = Published(busy(desk), kafka, prefix).advance(12)
    blocked = subprocess.run(command, capture_output=True, text=True)
    assert blocked.returncode == 1 and "label_window_open" in blocked.stderr and not model.exists()

    topics.advance(40)
    subprocess.run([*command, "--to", day(5).isoformat()], check=True)
    trained = json.loads(model.read_text())
    # Of decisions 0 to 9, the outcome of 0 was withdrawn, and 2 and 3 were erased.
    assert (trained["labels"], trained["positives"]) == (7, 4)
    assert trained["weights"]["words"] > 0


def test_the_example_leaves_out_forgotten_labels_that_only_the_journal_takes_back(desk, kafka, prefix):
    desk.configure(FORGETFUL)
    for name in range(8):
        desk.decide(name, name % 2, case_id=f"case-{name // 2}")
        desk.recommend(name, "v1", features={"words": name % 2})
    desk.outcome(None, 1, at=20, case_id="case-0", consent=False)
    desk.send("erasure", 20, case_id="case-1")
    Published(desk, kafka, prefix).advance(30)
    command = [sys.executable, ROOT / "examples/training/train.py", "--config", desk.config]
    command += ["--out", desk.folder / "model.json", "--bootstrap", kafka.bootstrap, "--topic", f"{prefix}.training"]
    subprocess.run(command, check=True)
    assert json.loads((desk.folder / "model.json").read_text())["labels"] == 4
