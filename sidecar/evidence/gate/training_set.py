"""The labels that an export would hold, and the weights that make them stand for the cohort's decisions."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.chance import Total
from sidecar.evidence.gate.verdict import Evidence

_HEAVIEST = 1e15
"""The inverse of an absurd probability would overflow."""
_MOST_UNREPRESENTED = 0.01
"""A sample that says nothing of a larger share of the cohort does not answer for its censored decisions."""
_ENOUGH = 0.5
"""Random labels cover a score band if they stand for this share of its censored decisions."""
# A drawn label that would have been trained on anyway stands for itself alone. Its like that were not drawn are in the
# set too, so the inverse of its probability would count them twice.
_KEPT_UNDRAWN = """len([r FOR r IN readings IF r.sample_probability IS NULL AND r.model_derived IS NOT TRUE
    AND list_contains($train_on::VARCHAR[], r.kind)
    AND (r.kind = 'independent' OR r.kind <> 'adjudicated' AND NOT blocked)]) > 0"""
_OWN_READING = "[r FOR r IN readings IF r.source = cohort.source][1]"
_OF_ALL = f"""true AS judged, {_OWN_READING} AS reading,
    if({_KEPT_UNDRAWN}, 1, coalesce(independent_weight, cohort.weight)) AS inverse_probability"""
_OF_INDEPENDENT = f"""independent IS NOT NULL AS judged,
    if(observation_state = 'independent', {_OWN_READING}, independent) AS reading,
    coalesce(independent_weight, 1) AS inverse_probability"""
_FITS = {"number": "value IS NOT NULL", "binary": "value IN (0, 1)", "category": "value_text IS NOT NULL"}


class Band(NamedTuple):
    """A score band in which some labels are censored."""

    name: str
    censored: int
    random_labels: int
    covered_by: Literal["sample", "exploration"] | None


class TrainingSet:
    """Makes the table `training`, with a row for each label of the cohort, and the view `judged`.

    `judged` holds the cohort's labels that the evidence admits. In `training`, `kept` marks those that an export
    would hold, with the `reading` that gives the `value`. `draw_weight` allows for sampling, and `weight` for
    exploration too.
    """

    def __init__(self, cohort: Cohort, evidence: Evidence) -> None:
        self.cohort, self.evidence, self.limits = cohort, evidence, cohort.path.gate
        self.alone = evidence == "independent"
        """Whether independent labels are judged alone."""
        cohort.database.execute(
            f"""CREATE OR REPLACE TEMP TABLE training AS
                SELECT *, coalesce(judged AND eligible AND {_FITS[cohort.target.type]}, false) AS kept,
                    least(inverse_probability, {_HEAVIEST}) AS draw_weight, draw_weight AS weight
                FROM (
                    SELECT *, as_number(reading.value) AS value, as_text(reading.value) AS value_text FROM (
                        SELECT line, case_id, action, attributes, band, mature, blocked, eligible, has_value,
                            observation_state = 'censored' AS censored, propensity < 1 AND NOT overridden AS by_chance,
                            CASE WHEN by_chance AND NOT blocked THEN greatest(propensity, 1 / {_HEAVIEST}) END
                                AS explored,
                            {_OF_INDEPENDENT if self.alone else _OF_ALL}
                        FROM cohort))""",
            None if self.alone else {"train_on": list(cohort.target.train_on)},
        )
        admitted = "independent IS NOT NULL" if self.alone else "true"
        cohort.database.execute(f"CREATE OR REPLACE TEMP VIEW judged AS FROM cohort WHERE {admitted}")
        self.bands = self._weigh_exploration()
        found = cohort.one(
            """SELECT count(*) FILTER (judged) AS judged, count(*) FILTER (kept) AS rows,
                   count(DISTINCT case_id) FILTER (kept) AS cases, coalesce(fsum(weight) FILTER (kept), 0) AS weight,
                   count(*) FILTER (kept AND reading.kind IN ('exposed', 'proxy')) AS routine
               FROM training"""
        )
        self.judged: int = found["judged"]
        self.rows: int = found["rows"]
        self.cases: int = found["cases"]
        self.routine: int = found["routine"]
        """How many of the kept labels come from the process that the model steers."""
        self.stands_for: int = round(found["weight"])

    def _weigh_exploration(self) -> list[Band]:
        """Let explored labels stand for the censored ones, in each band where no drawn sample does so already."""
        found = self.cohort.rows(
            """SELECT band, count(*) FILTER (censored) AS censored, count(drawn) AS drawn, count(lane) AS explored,
                   count(*) FILTER (censored AND by_chance) AS censored_by_chance,
                   coalesce(fsum(drawn - 1), 0) AS by_draw, coalesce(fsum(drawn * (drawn - 1)), 0) AS draw_variance,
                   coalesce(fsum(lane - weight), 0) AS by_lane, coalesce(fsum(lane * (lane - 1)), 0) AS lane_variance
               FROM (SELECT *, CASE WHEN kept AND blocked AND weight > 1 THEN weight END AS drawn,
                         CASE WHEN kept THEN weight / explored END AS lane FROM training)
               GROUP BY band HAVING bool_or(censored) ORDER BY band"""
        )
        bands, sample_is_whole = [], self.cohort.sampling.unrepresented <= _MOST_UNREPRESENTED
        for row in found:
            name = "no score" if row["band"] is None else self.cohort.bands[row["band"]]
            band, needed = Band(name, row["censored"], row["drawn"] + row["explored"], None), _ENOUGH * row["censored"]
            if sample_is_whole and Total(row["by_draw"], row["draw_variance"]).reaches(needed):
                band = band._replace(covered_by="sample")
            elif Total(row["by_lane"], row["lane_variance"]).reaches(needed):
                band = band._replace(covered_by="exploration")
                # The number of censored decisions is known, so the weights are scaled to it. With several revealing
                # actions, plain 1 / propensity would count the band once for each of them.
                others = min(max(row["by_lane"], row["censored_by_chance"]), max(0, row["censored"] - row["by_draw"]))
                scale = round(others / row["by_lane"], 9)
                self.cohort.database.execute(
                    """UPDATE training SET weight = weight * (1 + $scale * (1 / explored - 1))
                       WHERE explored IS NOT NULL AND band IS NOT DISTINCT FROM $band""",
                    {"scale": scale, "band": row["band"]},
                )
            bands.append(band)
        return bands


def in_subgroups(source: str) -> str:
    """Each row of `source` once for each of its attributes, with the `attribute` and the `subgroup`."""
    return f"""(
        SELECT * EXCLUDE (entry), entry.key AS attribute, entry.value AS subgroup
        FROM (SELECT *, unnest(map_entries(attributes)) AS entry FROM {source}) WHERE entry.value IS NOT NULL)"""


def in_parts(source: str) -> str:
    """As `in_subgroups`, and once more with no `attribute` and the action as the `subgroup`."""
    return f"(FROM {in_subgroups(source)} UNION ALL SELECT *, NULL, action FROM {source} WHERE action IS NOT NULL)"


def part_name(row: Mapping[str, Any]) -> str:
    return f"under {row['subgroup']}" if row["attribute"] is None else f"for {row['attribute']} = {row['subgroup']}"
