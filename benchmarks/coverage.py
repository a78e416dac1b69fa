"""How often each 95% interval of `measure` holds the truth: python -m benchmarks.coverage [--runs N] [WORLD ...]

Each world is simulated many times from a fixed seed. All its runs go into one table of labels, which the product's
own estimators read run by run. It exits with status 1 if any interval covers under 93%.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from scipy.special import expit

from sidecar.evidence import entries, scratch
from sidecar.evidence.cohort import Cohort, Scope
from sidecar.evidence.measures.corrected import corrected_outcome_rate
from sidecar.evidence.measures.delta import PAIRS, delta_by
from sidecar.evidence.measures.other_policy import Threshold
from sidecar.evidence.measures.quality import qualities
from sidecar.evidence.measures.reweighting import reweighted
from sidecar.evidence.statistics import CONFIDENCE, Estimate
from sidecar.settings import load_settings

LEAST = 0.93
POPULATION = 2_000_000
"""The truth of each world is worked out on this many simulated decisions."""
SETTINGS = """
[paths.p]
score_bands = [0.25, 0.5, 0.75]
reweighting_approved_by = "the simulation"
[paths.p.targets.y]
window = "7d"
censored_by = ["decline"]
sources = { desk.kind = "exposed", blind.kind = "independent" }
"""
# The columns of `evidence.columns` that the estimators read. A label takes a review's value if it has one.
LABELS = """
    CREATE TABLE labels AS
    SELECT run, case_id::VARCHAR AS case_id, true AS mature, score, propensity, blocked,
        CASE WHEN count(*) OVER (PARTITION BY case_id) > 1 THEN case_id END AS shared_case,
        if(blocked, 'decline', 'approve') AS selected, selected AS action,
        []::VARCHAR[] AS ineligible, []::STRUCT(key VARCHAR, value VARCHAR)[] AS attribute_entries,
        NULL::VARCHAR AS value_text,
        CASE WHEN NOT blocked AND NOT isnan(said) THEN {'value': said::JSON, 'sample_probability': NULL::DOUBLE} END
            AS routine,
        CASE WHEN drawn THEN {'value': truth::JSON} END AS independent, CASE WHEN drawn THEN 1 / chance END
            AS independent_weight,
        CASE WHEN drawn THEN truth WHEN routine IS NOT NULL THEN said END AS value, value IS NOT NULL AS has_value,
        coalesce(independent_weight, 1) AS weight, drawn AND routine IS NULL AS by_draw
    FROM simulated ORDER BY run"""
BY_RUN = {"run": "run"}

Row = tuple[str, float, list]
"""What was estimated, its truth, and each run's estimate."""


class Simulation:
    def __init__(self, runs: int) -> None:
        self.runs, self.random = runs, np.random.default_rng(1)

    def flip(self, chance):
        return (self.random.random(np.shape(chance)) < chance).astype(float)

    def risks(self, size, centre, spread=1.5):
        return expit(self.random.normal(centre, spread, size))

    @contextmanager
    def cohort(self, size: int, world: Callable[[int], dict]) -> Iterator[tuple[Cohort, SimpleNamespace]]:
        """A cohort of `size` decisions for each run, and a large population of the same world."""
        rows = size * self.runs
        usual = {"score": 0.5, "said": np.nan, "chance": 0.0, "blocked": False, "propensity": 1.0}
        columns = {"run": np.arange(rows) // size, "case_id": np.arange(rows)} | usual | world(rows)
        columns = {name: np.broadcast_to(values, rows) for name, values in columns.items()}
        columns["drawn"] = self.flip(columns["chance"]) == 1
        with tempfile.TemporaryDirectory() as folder, closing(scratch.connect(Path(folder))) as database:
            database.execute("SET threads = 1")
            database.register("simulated", pa.table(columns))
            database.execute(LABELS)
            (config := Path(folder, "sidecar.toml")).write_text(SETTINGS)
            ledger = SimpleNamespace(clock=None, unrevised_decisions=0)
            entries.load_journal(database, ledger, None, [])
            scope = Scope("p", "y", None, None, None)
            yield Cohort(database, ledger, load_settings(config), scope, None), SimpleNamespace(**world(POPULATION))


def rates(cohort, weight="stands_for"):
    return [group["outcome_rate"] for group in cohort.outcome_rates(by=BY_RUN, weight=weight)]


def deltas(cohort):
    groups = delta_by(cohort, PAIRS, BY_RUN, CONFIDENCE)
    return [Estimate(one["value"], one["low"], one["high"]) for one in groups], [one["differ"] for one in groups]


def shares(sim: Simulation) -> Iterator[Row]:
    for rate, size in ((0.02, 30), (0.3, 30), (0.02, 300)):

        def world(n, rate=rate):
            return {"truth": 0.0, "said": sim.flip(np.full(n, rate))}

        with sim.cohort(size, world) as (cohort, _):
            yield f"share: {rate:.0%}, n = {size}", rate, rates(cohort)

    def repeating(n):
        case = np.cumsum((sim.flip(np.full(n, 0.1)) == 1) | (np.arange(n) % 300 == 0))
        return {"truth": 0.0, "case_id": case, "said": sim.flip(sim.random.beta(0.3, 2.7, n + 1)[case])}

    with sim.cohort(300, repeating) as (cohort, _):
        yield "share: 10%, n = 300 in about 30 unequal cases", 0.1, rates(cohort)


def weighted_shares(sim: Simulation) -> Iterator[Row]:
    for title, centre, size in (("about 25%", -1.5, 300), ("about 2%", -4.9, 580)):

        def world(n, centre=centre):
            risk = sim.risks(n, centre)
            return {"truth": sim.flip(risk), "chance": np.where(risk > 0.4, 0.9, 0.05)}

        with sim.cohort(size, world) as (cohort, everyone):
            reviews = size * everyone.chance.mean()
            yield f"weighted share: {title}, {reviews:.0f} reviews", everyone.truth.mean(), rates(cohort)

    def mixed(n):
        truth = sim.flip(risk := sim.risks(n, -1))
        return {"truth": truth, "said": truth, "blocked": risk > 0.4, "chance": 0.15}

    with sim.cohort(300, mixed) as (cohort, everyone):
        yield "weighted share: routine labels mixed with drawn ones", everyone.truth.mean(), rates(cohort)


def means(sim: Simulation) -> Iterator[Row]:
    for title, size, truth, draw in (
        ("normal", 30, 50, lambda n: sim.random.normal(50, 10, n)),
        ("log-normal", 30, np.exp(0.5), lambda n: sim.random.lognormal(0, 1, n)),
        ("90% zeros", 200, 0.1 * np.exp(0.5), lambda n: sim.random.lognormal(0, 1, n) * sim.flip(np.full(n, 0.1))),
    ):
        with sim.cohort(size, lambda n, draw=draw: {"truth": 0.0, "said": draw(n)}) as (cohort, _):
            yield f"mean: {title}, n = {size}", truth, rates(cohort)


def model_quality(sim: Simulation) -> Iterator[Row]:
    for title, centre, spread, size, low, high in (
        ("n = 30", -1, 1.5, 30, 1, 1),
        ("a strong model, n = 60", -2, 5, 60, 1, 1),
        ("a rate of 2%, n = 300", -4.9, 1.5, 300, 1, 1),
        ("weighted, 100 reviews", -1.5, 1.5, 350, 0.1, 0.9),
    ):

        def world(n, centre=centre, spread=spread, low=low, high=high):
            risk = sim.risks(n, centre, spread)
            return {"score": risk, "truth": sim.flip(risk), "chance": np.where(risk > 0.4, high, low)}

        with sim.cohort(size, world) as (cohort, everyone):
            found = qualities(cohort, "cohort", BY_RUN).values()
            in_order = everyone.truth[np.argsort(everyone.score)]
            auc = np.cumsum(1 - in_order)[in_order == 1].mean() / (1 - in_order).sum()
            yield f"AUC: {title}", auc, [one.auc for one in found]
            error = ((everyone.score - everyone.truth) ** 2).mean()
            yield f"squared error: {title}", error, [one.squared_error for one in found]


def delta(sim: Simulation) -> Iterator[Row]:
    for title, size, missed, invented, low, high in (
        ("2% are wrong, n = 30", 30, 0.057, 0, 1, 1),
        ("errors both ways, weighted, 100 reviews", 260, 0.3, 0.05, 0.1, 0.9),
    ):

        def world(n, missed=missed, invented=invented, low=low, high=high):
            truth = sim.flip(risk := sim.risks(n, -0.9))
            said = sim.flip(np.where(truth, 1 - missed, invented))
            return {"truth": truth, "said": said, "chance": np.where(risk > 0.4, high, low)}

        with sim.cohort(size, world) as (cohort, everyone):
            gaps, differ = deltas(cohort)
            yield f"delta: {title}", (everyone.said - everyone.truth).mean(), gaps
            yield f"share that differ: {title}", (everyone.said != everyone.truth).mean(), differ


def corrected(sim: Simulation) -> Iterator[Row]:
    for title, centre, low, high in (
        ("2%, 30 reviews", -4.9, 0.05, 0.05),
        ("a third censored, weighted, 130 reviews", -1, 0.1, 0.45),
    ):

        def world(n, centre=centre, low=low, high=high):
            truth = sim.flip(risk := sim.risks(n, centre))
            said, chance = sim.flip(np.where(truth, 0.7, 0.01)), np.where(risk > 0.4, high, low)
            return {"truth": truth, "score": risk, "said": said, "blocked": risk > 0.42, "chance": chance}

        with sim.cohort(600, world) as (cohort, everyone):
            found = [corrected_outcome_rate(cohort, f"run = {run}").rate for run in range(sim.runs)]
            yield f"corrected rate: {title}", everyone.truth.mean(), found


def reweighting(sim: Simulation) -> Iterator[Row]:
    for title, centre, size, explored, cut in (
        ("a wider cut, 10% exploration, n = 600", -0.5, 600, 0.1, 0.7),
        ("a rate of 2%, n = 60", -4.6, 60, 0.5, 0.7),
    ):

        def world(n, centre=centre, explored=explored):
            risk = sim.risks(n, centre)
            approval = np.where(risk < 0.3, 1 - explored, explored)
            truth, blocked = sim.flip(risk), sim.flip(approval) == 0
            propensity = np.where(blocked, 1 - approval, approval)
            return {"truth": truth, "said": truth, "score": risk, "blocked": blocked, "propensity": propensity}

        with sim.cohort(size, world) as (cohort, everyone):
            policy = Threshold(cut, above="decline", below="approve")
            found = [reweighted(cohort, policy, f"run = {run}") for run in range(sim.runs)]
            truth = (everyone.truth * (everyone.score < cut)).mean()
            for name in ("ipw", "snipw", "doubly_robust"):
                yield f"{name}: {title}", truth, [one[f"{name}_interval"] for one in found]


WORLDS = {f.__name__: f for f in (shares, weighted_shares, means, model_quality, delta, corrected, reweighting)}


def coverage(world: str, runs: int) -> Iterator[tuple[str, int, float, float]]:
    """Yield each figure's title, the runs that gave an interval, the share that cover, and the median width."""
    for title, truth, estimates in WORLDS[world](Simulation(runs)):
        low, high = np.array([(one.low, one.high) for one in estimates if one.low is not None]).T
        yield title, len(low), float(((low <= truth) & (truth <= high)).mean()), float(np.median(high - low))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", help=f"of {', '.join(WORLDS)}; by default all")
    options, short = parser.parse_args(), 0
    print(f"{'figure':<62}{'intervals':>10}{'cover':>8}{'width':>8}")
    for world in options.worlds or WORLDS:
        for title, given, covered, width in coverage(world, options.runs):
            print(f"{title:<62}{given:>10,}{covered:>8.1%}{width:>8.3f}", flush=True)
            short += covered < LEAST
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main())
