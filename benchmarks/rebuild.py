"""Measures `sidecar rebuild` beside `sidecar replay`: `python -m benchmarks.rebuild [--decisions N]`.

A file is replayed, and its ledger is rebuilt with a longer window. Then the same is done with ten times the input.
Both rates are of the file's records, by the CPU time of the whole command.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from benchmarks import workload

_START = datetime(2026, 1, 1, tzinfo=UTC)
_DECISIONS_PER_S = 1


def run(records: int, *words: object) -> None:
    process = subprocess.Popen([sys.executable, "-m", "sidecar", *map(str, words)], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and f" {records:,} accepted" in output, output
    rate, peak_mb = records / (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024
    print(json.dumps({"run": words[0], "records": records, "per_cpu_s": round(rate), "mb": round(peak_mb)}), flush=True)


def measure(folder: Path, decisions: int) -> None:
    events = chain([workload.policy(_START)], workload.events(decisions, _START, _DECISIONS_PER_S))
    with (file := folder / "events.jsonl").open("wb") as stream:
        stream.writelines(value + b"\n" for *_, value in events)
    (folder / "old.toml").write_text(workload.SETTINGS)
    (folder / "new.toml").write_text(workload.SETTINGS.replace('"60s"', '"80s"'))
    records = decisions * workload.RECORDS_PER_DECISION + 1
    run(records, "replay", "--config", folder / "old.toml", "--out", folder / "old", file)
    run(records, "rebuild", "--config", folder / "new.toml", "--ledger", folder / "old", "--out", folder / "new")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=12_500, help="in the shorter file")
    decisions = parser.parse_args().decisions
    for count in (decisions, 10 * decisions):
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), count)


if __name__ == "__main__":
    main()
