"""Writes a cohort's eligible labels as a training set. Only an erasure or a withdrawal changes an as-of's rows."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from sidecar.errors import SidecarError, require_format
from sidecar.evidence import scratch
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.columns import named
from sidecar.evidence.gate.run import CHECKS, judge_set
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import Evidence, Verdict
from sidecar.evidence.regrouping import regrouped
from sidecar.ledger.columns import TIME
from sidecar.ledger.only import Only
from sidecar.ledger.row_groups import Numbers
from sidecar.rules.ledger import LABELS
from sidecar.terminal import as_json

FORMAT = 1
DATA, MANIFEST = "labels.parquet", "manifest.json"
_KIND = "provenance training set"
_GROUP_ROWS = 20_000
_VALUE_OF_TYPE = {"number": "kept.value", "binary": "kept.value::BIGINT", "category": "kept.value_text"}
_KEPT = "line IN (SELECT line FROM training WHERE kept)"
_WHOLE_RECORDS = {
    "recommendation": {"reasons": "JSON", "features_ref": "VARCHAR"},
    "decision": {"candidates": "JSON", "intensity": "JSON"},
    **dict.fromkeys(["other_recommendations", "actions", "outcomes", "readings"], "JSON"),
}
_TYPED = named(
    """sequence json decision_id case_id revision decision_time window_end recorded_time model model_version score
    recommended features policy_id policy_version policy_digest selected position propensity assignment threshold
    action actor action_reason overridden disagrees rules attributes"""
)
_COLUMNS = """
    decision_id, case_id, revision, decision_time, window_end, recorded_time,
    model, model_version, score, recommended, features,
    whole.recommendation.features_ref, whole.recommendation.reasons::VARCHAR AS reasons,
    policy_id, policy_version, policy_digest, selected, position, propensity, assignment, threshold,
    whole.decision.candidates::VARCHAR AS candidates, whole.decision.intensity ->> '$' AS intensity,
    action, actor, action_reason, overridden, disagrees,
    whole.other_recommendations::VARCHAR AS other_recommendations, whole.actions::VARCHAR AS actions,
    whole.outcomes::VARCHAR AS outcomes, whole.readings::VARCHAR AS readings, rules"""
_PLACE = """
    CREATE OR REPLACE TABLE kept AS
    SELECT line, training.value, training.value_text, training.weight, reading,
        row_number() OVER (ORDER BY decision_time, decision_id) - 1 AS place
    FROM training JOIN cohort USING (line) WHERE kept"""
_OF_THE_READING = """kept.value_text, kept.weight, kept.reading.kind AS observation_state, kept.reading.source,
    kept.reading.basis, kept.reading.sample_probability"""


class Blocked(Exception):
    """The gate blocks on a check that was not waived, or there are no rows. Nothing has been written."""

    def __init__(self, verdict: Verdict, unwaived: list[str], rows: int) -> None:
        super().__init__(", ".join(unwaived))
        self.verdict, self.unwaived, self.rows = verdict, unwaived, rows


def export(
    cohort: Cohort,
    out: Path,
    waivers: Sequence[str] = (),
    reason: str | None = None,
    candidate: str | None = None,
    baseline: str | None = None,
    evidence: Evidence = "all",
) -> dict[str, Any]:
    """Return the manifest. An earlier export in `out` is replaced, and only once the new one is whole."""
    if unknown := [name for name in waivers if name not in CHECKS]:
        raise SidecarError(f"--waive {unknown[0]} is not a check: choose from {', '.join(CHECKS)}")
    if bool(waivers) != bool(reason and reason.strip()):
        raise SidecarError("--waive and --reason go together: the manifest records why a check was set aside")
    training = TrainingSet(cohort, evidence)
    verdict = judge_set(training, candidate, baseline)
    if unwaived := [name for name in verdict.blocking if name not in waivers or not training.rows]:
        raise Blocked(verdict, unwaived, training.rows)
    try:
        _check_destination(out)
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out) as name:
            draft = Path(name)
            _write_rows(cohort, draft / DATA)
            manifest = _manifest(training, verdict, reason, draft / DATA)
            (draft / MANIFEST).write_text(as_json(manifest) + "\n", encoding="utf-8")
            # After a crash between the two renames, the manifest's digest shows that the data file is not the right
            # one.
            for file in (MANIFEST, DATA):
                (draft / file).replace(out / file)
    except OSError as error:
        raise SidecarError(f"cannot write the export in {out}: {error.strerror or error}") from None
    return manifest


def exported_in(out: Path) -> tuple[str, str] | None:
    """The path and target of the export that is in the folder itself, if there is one."""
    try:
        earlier = _earlier_manifest(out)
    except OSError as error:
        raise SidecarError(f"cannot read the export in {out}: {error.strerror or error}") from None
    return (earlier.get("path", ""), earlier.get("target", "")) if earlier.get("kind") == _KIND else None


def _earlier_manifest(out: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode((out / MANIFEST).read_bytes(), type=dict)
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def _check_destination(out: Path) -> None:
    if taken := [out / name for name in (MANIFEST, DATA) if (out / name).exists()]:
        earlier = _earlier_manifest(out)
        if earlier.get("kind") != _KIND:
            raise SidecarError(f"{taken[0]} exists and is not part of an export: move it, or choose another --out")
        require_format(f"the export in {out}", earlier.get("format"), FORMAT)


def _write_rows(cohort: Cohort, file: Path) -> None:
    database, scope = cohort.database, cohort.scope
    found = cohort.rows("SELECT DISTINCT unnest(map_keys(attributes)) AS name FROM training WHERE kept")
    attributes = sorted({*cohort.path.attributes, *(row["name"] for row in found)})
    parameters = {"path": scope.path, "target": scope.target} | {f"a{i}": name for i, name in enumerate(attributes)}
    columns = ["$path AS path, $target AS target", _COLUMNS, f"{_VALUE_OF_TYPE[cohort.target.type]} AS value"]
    columns += [
        _OF_THE_READING,
        *(f"[e.value FOR e IN attributes IF e.key = $a{i}][1] AS a{i}" for i in range(len(attributes))),
    ]
    query = f"""SELECT {", ".join(columns)}
        FROM (SELECT *, json_transform(json, '{json.dumps(_WHOLE_RECORDS)}') AS whole FROM batch)
        JOIN (FROM kept WHERE place >= $first AND place < $first + {_GROUP_ROWS}) kept ON line = sequence
        ORDER BY place"""
    names = {f"a{i}": f"attribute_{name}" for i, name in enumerate(attributes)}
    with ExitStack() as stack:
        writer = None
        for group, labels in _kept_labels(cohort, file.with_name("labels.arrow")):
            database.register("batch", labels)
            rows = database.sql(query, params=parameters | {"first": group * _GROUP_ROWS}).to_arrow_table()
            schema = pa.schema(
                [(names.get(f.name, f.name), TIME if pa.types.is_timestamp(f.type) else f.type) for f in rows.schema],
                metadata={"provenance_format": str(FORMAT)},
            )
            writer = writer or stack.enter_context(pq.ParquetWriter(file, schema, compression="zstd"))
            writer.write_table(rows.rename_columns(schema.names).cast(schema))
    database.unregister("batch")


def _kept_labels(cohort: Cohort, spool: Path) -> Iterator[tuple[int, pa.Table]]:
    """Make the table `kept`, and read its labels again, whole, for one row group of the export after another."""
    cohort.database.execute(_PLACE)
    kept: Any = cohort.database.execute(
        f"SELECT line, place // {_GROUP_ROWS} AS part FROM kept ORDER BY line"
    ).fetchnumpy()
    schema, period = scratch.schema_of(LABELS, _TYPED), Only(start=cohort.scope.start, end=cohort.scope.end)
    parts = (
        (scratch.conformed(table, schema), kept["part"][kept["line"].searchsorted(table["sequence"].to_numpy())])
        for table in cohort.loader.current.read_again(Numbers(kept["line"]), _TYPED, period)
    )
    return regrouped(parts, schema, spool)


def _manifest(training: TrainingSet, verdict: Verdict, reason: str | None, data: Path) -> dict[str, Any]:
    cohort = training.cohort

    def counts(column: str, condition: str) -> dict[str, int]:
        names = f"SELECT {column} AS name FROM cohort WHERE {condition}"
        found = cohort.rows(f"SELECT name, count(*) AS n FROM ({names}) GROUP BY name ORDER BY name")
        return {row["name"]: row["n"] for row in found}

    with data.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return {
        "kind": _KIND,
        "format": FORMAT,
        **msgspec.to_builtins(cohort.scope),
        "type": cohort.target.type,
        "evidence": training.evidence,
        "rows": training.rows,
        "cases": training.cases,
        "stands_for": training.stands_for,
        "rules": list(counts("rules", _KEPT)),
        "policy_versions": cohort.rows(
            f"""SELECT policy_id AS id, policy_version AS version, max(policy_digest) AS digest, count(*) AS rows
               FROM cohort WHERE {_KEPT} AND policy_version IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2"""
        ),
        "gate": verdict,
        "waivers": [{"check": name, "reason": reason} for name in verdict.blocking],
        "left_out": counts("unnest(if(eligible, ['not_independent'], ineligible))", f"NOT {_KEPT}"),
        "left_out_by_state": counts("observation_state", f"NOT {_KEPT}"),
        "files": [{"name": DATA, "bytes": data.stat().st_size, "sha256": digest}],
    }
