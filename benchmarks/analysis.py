"""What a question costs on a large archive: python -m benchmarks.analysis [REVISIONS] [--export]

Each figure is the CPU time of the whole command, imports included. `large_archive` says how the archive is built.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from benchmarks import large_archive
from sidecar.evidence.gate.run import CHECKS

SIDECAR = [sys.executable, "-m", "sidecar"]
REVISIONS = 10_000_000
# A process inherits its parent's peak of memory, so the command is started by a small one.
_TIMED = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""


class Ran(NamedTuple):
    output: dict
    cpu_s: float
    peak_mb: float


def run(*arguments: object) -> Ran:
    command = [sys.executable, "-c", _TIMED, *SIDECAR, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    status, cpu_s, peak = done.stderr.split()[-3:]
    if int(status) not in ((0, 1) if arguments[0] == "gate" else (0,)) or not done.stdout:
        raise RuntimeError(f"sidecar {arguments[0]} failed: {done.stderr[-2000:]}")
    return Ran(json.loads(done.stdout), float(cpu_s), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def figures(revisions: int = REVISIONS, export: bool = False) -> dict[str, float]:
    """The cost of `gate` on one day, `measure` on everything, and `explain`. Each answer is checked."""
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        demo = Path(name)
        subprocess.run([*SIDECAR, "demo", "--out", demo], check=True, stdout=subprocess.DEVNULL)
        built = large_archive.build(demo / "ledger", demo / "archive", revisions)
        return ask(demo, built, export)


def ask(demo: Path, built: large_archive.Built, export: bool) -> dict[str, float]:
    """`demo` is the demo's folder, with the archive in `archive`."""
    config = ["--config", demo / "sidecar.toml"]
    where, contest = [*config, "--ledger", demo / "archive"], ["--candidate", "v2-blind", "--baseline", "v1"]

    def day(earlier: timedelta = timedelta(0)) -> list[str]:
        return [f"--{end}={built.day - earlier + timedelta(at)}T00:00:00Z" for at, end in enumerate(("from", "to"))]

    ran = {
        "gate": run("gate", *where, *day(), *contest),
        "measure": run("measure", *where),
        "explain": run("explain", built.decision_id, *where),
    }
    if export:
        waivers = [*(f"--waive={name}" for name in CHECKS), "--reason=benchmark"]
        ran["export"] = run("export", *where, *waivers, *contest, "--out", demo / "export")
    small = [*config, "--ledger", demo / "ledger"]
    states = run("measure", *small).output["states"]
    of_a_day = run("gate", *small, *day(large_archive.SEASON * (large_archive.SEASONS // 2))).output["decisions"]
    assert ran["measure"].output["states"] == {state: count * built.copies for state, count in states.items()}
    assert ran["gate"].output["decisions"] == of_a_day * built.copies // large_archive.SEASONS > 0
    assert ran["explain"].output["decision_id"] == built.decision_id and ran["explain"].output["labels"]
    return {
        "ledger_revisions": built.revisions,
        "ledger_labels": ran["measure"].output["decisions"],
        "gate_labels": ran["gate"].output["decisions"],
        **{f"{name}_cpu_s": round(one.cpu_s, 2) for name, one in ran.items()},
        **{f"{name}_peak_mb": round(one.peak_mb) for name, one in ran.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revisions", type=int, nargs="?", default=REVISIONS)
    parser.add_argument("--export", action="store_true", help="also export all of it, with every check of the gate")
    arguments = parser.parse_args()
    print(json.dumps(figures(arguments.revisions, arguments.export), indent=2))


if __name__ == "__main__":
    main()
