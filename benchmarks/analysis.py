"""Time and memory of `measure` and `export` on a large ledger: python -m benchmarks.analysis [REVISIONS ...]

The ledger is the demo desk's, repeated under fresh ids, so its labels are real ones of about 2.4 kB each.
Ten million revisions need about 35 GB in the temporary folder. The export includes every check of the gate.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sidecar.evidence.gate.run import CHECKS

SIDECAR = [sys.executable, "-m", "sidecar"]
_DRAWN = re.compile(rb'("(?:draw_)?(?:population|size)":)(\d+)')


def enlarge(demo: Path, out: Path, revisions: int) -> int:
    """Write whole copies of the demo's ledger until it has this many revisions, and return how many copies."""
    out.mkdir()
    copies = -(-revisions // (demo / "labels.jsonl").read_bytes().count(b"\n"))
    sizes = {}
    for stream, times in (("labels", copies), ("quarantine", copies), ("journal", 1)):
        text = (demo / f"{stream}.jsonl").read_bytes()
        if stream == "journal":  # Each draw now covers every copy.
            text = _DRAWN.sub(lambda found: b"%b%d" % (found[1], int(found[2]) * copies), text)
        with (out / f"{stream}.jsonl").open("wb") as file:
            for copy in range(times):
                fresh = text.replace(b'_id":"T-', b'_id":"T%d-' % copy)
                file.write(fresh.replace(b'"quarantine_id":"', b'"quarantine_id":"%d-' % copy))
            sizes[stream] = file.tell()
    manifest = json.loads((demo / "ledger.json").read_text()) | {"sizes": sizes}
    (out / "ledger.json").write_text(json.dumps(manifest))
    return copies


def run(*arguments: object) -> tuple[dict, str]:
    """Return what the command printed, and what it cost."""
    started = time.monotonic()
    with subprocess.Popen([*SIDECAR, *map(str, arguments), "--json"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sidecar {arguments[0]} failed: {output[-2000:].decode()}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cost = f"{usage.ru_utime + usage.ru_stime:7.1f} s CPU {time.monotonic() - started:7.1f} s elapsed {peak_mb:6.0f} MB"
    return json.loads(output), cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revisions", type=int, nargs="*", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().revisions
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        demo = Path(name)
        subprocess.run([*SIDECAR, "demo", "--out", demo], check=True, stdout=subprocess.DEVNULL)
        config = ["--config", demo / "sidecar.toml"]
        one, _ = run("measure", *config, "--ledger", demo / "ledger")
        lines = (demo / "ledger/labels.jsonl").read_bytes().count(b"\n")
        for size in sizes:
            with tempfile.TemporaryDirectory(dir=demo) as work:
                copies = enlarge(demo / "ledger", Path(work, "ledger"), size)
                where = [*config, "--ledger", Path(work, "ledger")]
                measures, cost = run("measure", *where)
                assert measures["states"] == {state: count * copies for state, count in one["states"].items()}
                print(f"measure {lines * copies:>11,} revisions {measures['decisions']:>10,} labels {cost}", flush=True)
                waivers = [*(f"--waive={name}" for name in CHECKS), "--reason=benchmark"]
                contest = ["--candidate", "v2-blind", "--baseline", "v1"]
                manifest, cost = run("export", *where, *waivers, *contest, "--out", Path(work, "export"))
                print(f"export  {lines * copies:>11,} revisions {manifest['rows']:>10,} rows   {cost}", flush=True)


if __name__ == "__main__":
    main()
