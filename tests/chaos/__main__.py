import argparse
import random
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.chaos.run import Plan, run
from tests.chaos.store_faults import FAULTS_OF_A_STORE

# Three brokers leave little of a small machine for the workers, so their run is one round with less traffic.
PLANS = [
    Plan(brokers=1, faults=100, records=1_000_000, cases_per_second=100, keep_s=180),
    Plan(brokers=3, faults=1, records=50_000, cases_per_second=20, keep_s=180),
]

parser = argparse.ArgumentParser(prog="make chaos", description="Inject faults, then account for every record.")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="chooses the traffic and the faults")
parser.add_argument("--brokers", type=int, choices=[plan.brokers for plan in PLANS], help="make only this run")
parser.add_argument("--store", choices=FAULTS_OF_A_STORE, help="redis by default")
parser.add_argument("--faults", type=int, help="at least this many, in whole rounds of one of each kind")
parser.add_argument("--records", type=int, help="at least this many")
parser.add_argument("--cases-per-second", type=int, help="a case is about ten records")
parser.add_argument("--keep", dest="keep_s", type=int, help="seconds; 0 is forever")
options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
seed, brokers = options.pop("seed"), options.pop("brokers", None)

totals, failed = [], False
for plan in [replace(plan, **options) for plan in PLANS if brokers in (None, plan.brokers)]:
    title = f"{plan.store}, {plan.brokers} broker{'s' if plan.brokers > 1 else ''}"
    folder, started = Path(tempfile.mkdtemp(prefix="sidecar-chaos-")), time.monotonic()
    print(f"{title}, seed {seed}; logs and data are in {folder}", flush=True)
    result = run(folder, seed, plan, partial(print, flush=True))
    totals.append(
        f"{title}: {result.records:,} records, {result.faults.total()} faults of {len(result.faults)} kinds, "
        f"{result.labels:,} labels, {result.revisions:,} revisions, {len(result.findings)} findings, "
        f"{time.monotonic() - started:.0f} s"
    )
    counts = [f"{count:>4} {name}" for name, count in sorted(result.faults.items())]
    print(*counts, *result.findings[:50], totals[-1], sep="\n", flush=True)
    if result.findings:
        failed = True
    else:
        shutil.rmtree(folder)
if len(totals) > 1:
    print("", *totals, sep="\n")
sys.exit(failed)
