import json
import subprocess
import sys

from tests.deploy.files import ROOT
from tests.evidence.desk import FORGETFUL
from tests.ledger.published import Published, busy


def train(desk, kafka, prefix, target="needed"):
    command = [sys.executable, ROOT / "examples/training/train.py", "--out", desk.folder / "model.json"]
    command += [
        "--bootstrap",
        kafka.bootstrap,
        "--topic",
        f"{prefix}.training",
        "--path",
        "support",
        "--target",
        target,
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_example_forgets_what_was_retracted_and_stops_when_the_topic_has_nothing_for_it(desk, kafka, prefix):
    Published(busy(desk), kafka, prefix).advance(12).advance(40)
    model, nothing = desk.folder / "model.json", train(desk, kafka, prefix, "other")
    assert nothing.returncode == 1 and "sidecar hold" in nothing.stderr and not model.exists()

    train(desk, kafka, prefix).check_returncode()
    trained = json.loads(model.read_text())
    # Of decisions 0 to 11, the outcome of 0 was withdrawn, and 2 and 3 were erased.
    assert (trained["labels"], trained["positives"]) == (9, 5)
    assert trained["weights"]["words"] > 0


def test_the_example_leaves_out_forgotten_labels_that_only_the_journal_takes_back(desk, kafka, prefix):
    desk.configure(FORGETFUL)
    for name in range(8):
        desk.decide(name, name % 2, case_id=f"case-{name // 2}")
        desk.recommend(name, "v1", features={"words": name % 2})
    desk.outcome(None, 1, at=20, case_id="case-0", consent=False)
    desk.send("erasure", 20, case_id="case-1")
    Published(desk, kafka, prefix).advance(30)
    train(desk, kafka, prefix).check_returncode()
    assert json.loads((desk.folder / "model.json").read_text())["labels"] == 4
