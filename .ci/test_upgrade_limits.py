"""The first release stores a case that is past today's limit. This one opens it in bounded steps."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from sidecar.join.stores import sqlite
from sidecar.join.values.layout import is_format_1
from tests.release import in_the_release
from tests.worst_cases import SETTINGS, verdict

STEPS = """
import json, re, sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.intake.native import parse_json
from sidecar.rules.records import Origin
from sidecar.settings import parse_settings

folder, settings, seconds = Path(sys.argv[1]), parse_settings(sys.argv[2]), int(sys.argv[3])
now = datetime(2025, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)
items = [parse_json(line, Origin("events", -1, n), now, None) for n, line in enumerate(sys.stdin.buffer)]
with Storage(folder) as storage:
    processor = Processor(settings, storage)
    processor.step([items], now)
    while getattr(processor, "is_sweeping", False):
        processor.step([], now)
    processor.step([], now + timedelta(seconds=10))
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def stored_decisions(folder):
    return [value for key, value in sqlite.everything(folder / "state.sqlite") if key.startswith(b"d")]


def test_a_case_that_is_already_past_the_limit_gets_the_gap(tmp_path):
    def steps(records, seconds, code=STEPS):
        usual = {"path": "p", "case_id": "anonymous", "event_time": "2025-03-01T00:00:00Z"}
        lines = "\n".join(json.dumps(usual | record) for record in records).encode()
        command = [sys.executable, "-c", code, tmp_path, SETTINGS.replace('type = "category"', ""), str(seconds)]
        peak_kb = int(subprocess.run(command, input=lines, check=True, stdout=subprocess.PIPE).stdout)
        with Path(tmp_path, "labels.jsonl").open() as file:
            last = {label["decision_id"]: verdict(label) for label in map(json.loads, file)}
        return Counter(last.values()), peak_kb

    decisions = [{"type": "decision", "decision_id": n, "selected": "a"} for n in range(1000)]
    outcomes = [{"type": "outcome", "target": "t", "source": "s", "value": 1, "event_id": n} for n in range(40)]
    # The release has the package in another place.
    release = in_the_release(STEPS.replace("sidecar.runtime.embedded", "sidecar.embedded"))
    assert steps(decisions + outcomes, 0, release)[0] == {1: 1000}
    before = stored_decisions(tmp_path)
    said, peak_kb = steps([], 60)
    assert said == {"too_large": 1000}
    assert peak_kb < 512 << 10
    after = stored_decisions(tmp_path)
    assert (sum(map(is_format_1, before)), sum(map(is_format_1, after)), len(after)) == (1000, 0, 1000)
