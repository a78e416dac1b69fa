"""The gate's verdict and measures as Prometheus metrics, so that automatic retraining can be frozen."""

from collections.abc import Iterable, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Gauge, Metric, push_to_gateway, write_to_textfile

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort, Scope
from sidecar.evidence.gate.verdict import Verdict
from sidecar.evidence.measures.models import by_model
from sidecar.evidence.measures.run import headline

_JOB = "provenance-gate"
_MOST_VERSIONS = 20
"""Versions are free text, and each makes several time series."""


class _Together:
    """The metrics of several cohorts. The text format allows each metric only one heading."""

    def __init__(self, registries: Sequence[CollectorRegistry]) -> None:
        self._registries = registries

    def collect(self) -> Iterable[Metric]:
        metrics: dict[str, Metric] = {}
        for registry in self._registries:
            for metric in registry.collect():
                if (first := metrics.setdefault(metric.name, metric)) is not metric:
                    first.samples += metric.samples
        return metrics.values()


def write(registries: Sequence[CollectorRegistry], file: Path) -> None:
    together = CollectorRegistry()
    together.register(_Together(registries))
    try:
        write_to_textfile(str(file), together)
    except OSError as error:
        raise SidecarError(f"cannot write the metrics to {file}: {error.strerror}") from None


def push(registry: CollectorRegistry, scope: Scope, gateway: str) -> None:
    """Each cohort is a group of its own, so that a push replaces only that cohort's metrics."""
    try:
        if urlsplit(gateway).scheme not in ("http", "https") or urlsplit(gateway).username:
            raise SidecarError("--push takes an http or https address, with no user name or password")
        push_to_gateway(gateway, _JOB, registry, {"path": scope.path, "target": scope.target})
    except (OSError, ValueError, HTTPException) as error:
        raise SidecarError(f"cannot push the metrics to {gateway}: {error}") from None


def registry_of(cohort: Cohort, verdict: Verdict) -> CollectorRegistry:
    registry, scope = CollectorRegistry(), cohort.scope

    def gauges(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Each row holds the labels' values and then the gauge's, which is left out if it is None."""
        metric = Gauge(f"provenance_gate_{name}", meaning, ["path", "target", *labels], registry=registry)
        for *names, value in rows:
            if value is not None:
                metric.labels(scope.path, scope.target, *names).set(value)

    def gauge(name: str, meaning: str, value: float | None) -> None:
        gauges(name, meaning, [], [[value]])

    gauge("passed", "1 if no check blocks, else 0.", verdict.verdict == "pass")
    gauge("labels_passed", "1 if the labels may be trained on, else 0.", verdict.labels_verdict == "pass")
    confirmed = None if verdict.candidate_verdict is None else verdict.candidate_verdict == "pass"
    gauge("candidate_passed", "1 if the candidate's gain is confirmed, else 0.", confirmed)
    blocking = [(check.name, check.verdict == "block") for check in verdict.checks]
    gauges("check_blocking", "1 if the check blocks.", ["check"], blocking)
    as_of = scope.as_of.timestamp() if scope.as_of else 0
    gauge("as_of_timestamp_seconds", "The ledger time that the verdict is for.", as_of)
    gauge("decisions", "Decisions in the cohort.", cohort.size)
    gauge("cases", "Distinct cases in the cohort.", cohort.cases)
    measures = [(name, figure.value) for name, figure in headline(cohort).items()]
    gauges("measure", "A measure of the cohort. Absent when it has no value.", ["measure"], measures)

    versions, key = (
        sorted(by_model(cohort), key=lambda row: -row["decisions"])[:_MOST_VERSIONS],
        ["model", "model_version"],
    )
    scored = [(row["model"], row["model_version"], row["decisions"]) for row in versions]
    gauges("model_decisions", "Decisions that the version scored.", key, scored)
    quality = [
        (row["model"], row["model_version"], evidence, measure, getattr(row[column], measure).value)
        for row in versions
        for evidence, column in (("all", "model_quality"), ("independent", "independent_quality"))
        for measure in ("auc", "squared_error")
    ]
    gauges("model_quality", "The version's quality. Absent when unknown.", [*key, "evidence", "measure"], quality)
    return registry
