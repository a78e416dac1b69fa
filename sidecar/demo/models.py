"""The desk's models: logistic regressions, small enough to need no numerical library."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Features = Mapping[str, float]
_STEPS, _STEP_SIZE = 150, 2.0


@dataclass(frozen=True)
class Model:
    version: str
    intercept: float
    weights: Features

    def score(self, features: Features) -> float:
        return _sigmoid(self.intercept + sum([weight * features[name] for name, weight in self.weights.items()]))


def train(version: str, examples: Iterable[tuple[Features, float, float]]) -> Model:
    """Fit by gradient descent, on every feature of the examples. Each has its features, its value and its weight."""
    examples = list(examples)
    names = sorted(examples[0][0])
    rows = defaultdict[tuple[tuple[float, ...], float], float](float)
    for features, value, count in examples:
        rows[(1.0, *(features[name] for name in names)), value] += count
    size = sum(rows.values())
    weights = [0.0] * (len(names) + 1)
    for _ in range(_STEPS):
        steps = [0.0] * len(weights)
        for (row, value), count in rows.items():
            error = count * (value - _sigmoid(sum(map(float.__mul__, weights, row))))
            steps = [step + error * x for step, x in zip(steps, row, strict=True)]
        weights = [weight + _STEP_SIZE * step / size for weight, step in zip(weights, steps, strict=True)]
    return Model(version, weights[0], dict(zip(names, weights[1:], strict=True)))


def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
