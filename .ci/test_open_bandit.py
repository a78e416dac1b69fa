"""The reweighted estimates against Open Bandit Pipeline (ZOZO; Saito et al., arXiv:2008.07146), on its own sample.

obp is installed without its dependencies, which include PyTorch and old pins. Only its NumPy modules are loaded.
"""

import csv
import importlib
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
import pytest

from sidecar.evidence.measures.reweighting import reweighted
from sidecar.evidence.measures.run import headline
from tests.evidence.desk import Desk

pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")
ITEMS, SLOTS = 80, 3


@pytest.fixture(scope="module")
def obp(tmp_path_factory):
    """The package's folder, with its modules `ope.estimators` and `policy.contextfree`."""
    folder = tmp_path_factory.mktemp("obp")
    install = ["install", "--quiet", "--no-deps", "--target", folder, "obp==0.5.7"]
    if subprocess.run([Path(sys.executable).with_name("uv"), "pip", *install, "--python", sys.executable]).returncode:
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    packages = {name: ModuleType(name) for name in ("obp", "obp.ope", "obp.policy")}
    for name, package in packages.items():
        package.__path__ = [str(folder.joinpath(*name.split(".")))]
    import pandas, scipy.stats, sklearn.utils, yaml  # noqa: E401, F401, I001 -- They must not see the stand-in.

    with mock.patch.dict(sys.modules, packages | {"torch": mock.Mock()}):
        return folder / "obp", *map(importlib.import_module, ("obp.ope.estimators", "obp.policy.contextfree"))


def test_the_estimates_for_thompson_sampling_are_those_of_obp(obp, tmp_path):
    folder, estimators, policies = obp
    with (folder / "dataset/obd/random/all/all.csv").open() as file:
        columns = ("item_id", "position", "click", "propensity_score")
        logs = np.array([[float(row[name]) for name in columns] for row in csv.DictReader(file)])
    (item, position, click), propensity = logs.T[:3].astype(int), logs[:, 3]
    thompson = policies.BernoulliTS(ITEMS, SLOTS, is_zozotown_prior=True, campaign="all", random_state=12345)
    (chances,) = thompson.compute_batch_action_dist()
    rows = [f"{action},{slot + 1},{chance}\n" for (action, slot), chance in np.ndenumerate(chances)]
    (policy := tmp_path / "policy.csv").write_text("action,position,probability\n" + "".join(rows))

    desk = Desk(tmp_path)
    for n in range(len(logs)):
        desk.decide(n, int(click[n]), selected=str(item[n]), position=int(position[n]), propensity=propensity[n])
    with desk.replay().cohort() as cohort:
        ours = reweighted(cohort, policy)
        assert headline(cohort)["outcome_rate"].value == 0.0038
        fold = np.array([row["fold"] for row in cohort.rows("SELECT fold FROM predicted ORDER BY case_id::INT")])
    assert (round(ours["ipw"], 6), round(ours["snipw"], 6)) == (0.004553, 0.004776)

    # The outcome model, worked out again here: each item's click rate in the other folds, drawn twice to the mean.
    predicted = np.empty((len(logs), ITEMS, SLOTS))
    for one in set(fold):
        others = fold != one
        clicks, shown = (np.bincount(item[others], weights, ITEMS) for weights in (click[others], None))
        by_item = (clicks + 10 * click[others].mean()) / (shown + 10)
        predicted[~others] = ((clicks + 10 * by_item) / (shown + 10))[:, None]
    data = {"reward": click, "action": item, "position": position - 1, "pscore": propensity}
    data |= {"action_dist": np.tile(chances, (len(logs), 1, 1)), "estimated_rewards_by_reg_model": predicted}
    for name, estimator in {
        "ipw": estimators.InverseProbabilityWeighting(),
        "snipw": estimators.SelfNormalizedInverseProbabilityWeighting(),
        "doubly_robust": estimators.DoublyRobust(),
    }.items():
        assert ours[name] == pytest.approx(estimator.estimate_policy_value(**data), rel=1e-9)
