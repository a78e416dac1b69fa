"""A repeatable sample of the model's logged inputs, one decision for each case."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sidecar.evidence.audit.population import Population

SAMPLE = 10_000
MAX_FEATURES = 200
_BYTES = 32 << 20
_LARGEST = 1e150


@dataclass(frozen=True)
class Column:
    values: NDArray[np.float64]
    """Numbers, or else a code for each distinct value. NaN where the feature is absent."""
    numeric: bool


class Features:
    def __init__(self, population: Population) -> None:
        rows = population.cohort.database.execute(
            f"""WITH picked AS (
                    SELECT g, line, md5(case_id) AS lot FROM population
                    WHERE {population.compared} AND line IN (
                        SELECT line FROM cohort WHERE features::VARCHAR NOT IN ('null', '{{}}'))
                    QUALIFY row_number() OVER (PARTITION BY case_id ORDER BY md5(decision_id), line) = 1
                    ORDER BY lot LIMIT {SAMPLE})
                SELECT g, score, dense_rank() OVER (ORDER BY model, model_version), features::VARCHAR
                FROM picked JOIN cohort USING (line)
                QUALIFY sum(strlen(features::VARCHAR)) OVER (ORDER BY lot) <= {_BYTES} ORDER BY lot"""
        ).fetchall()
        self.size = len(rows)
        self.groups = np.array([row[0] for row in rows], dtype=np.int64)
        self.scores = np.array([row[1] for row in rows], dtype=np.float64)
        self.versions = np.array([row[2] for row in rows], dtype=np.int64)
        self._maps: list[dict[str, Any]] = [msgspec.json.decode(row[3]) for row in rows]
        counts = Counter(name for one in self._maps for name in one)
        self.names = sorted(counts, key=lambda name: (-counts[name], name))
        """The features' names, with the most often logged first."""

    def column(self, name: str) -> Column:
        values = [one.get(name) for one in self._maps]
        if all(value is None or (isinstance(value, int | float) and abs(value) < _LARGEST) for value in values):
            return Column(np.array(values, dtype=np.float64), numeric=True)
        codes: dict[bytes, int] = {}
        encode = msgspec.json.Encoder(order="sorted").encode
        coded = [None if value is None else codes.setdefault(encode(value), len(codes)) for value in values]
        return Column(np.array(coded, dtype=np.float64), numeric=False)
