"""The gate's verdict and measures as Prometheus metrics, so that automatic retraining can be frozen."""

from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Gauge, push_to_gateway, write_to_textfile

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.verdict import Verdict
from sidecar.evidence.measures.run import headline

_JOB = "provenance-gate"


def publish(cohort: Cohort, verdict: Verdict, file: Path | None, gateway: str | None) -> None:
    registry = _registry(cohort, verdict)
    if file:
        try:
            write_to_textfile(str(file), registry)
        except OSError as error:
            raise SidecarError(f"cannot write the metrics to {file}: {error.strerror}") from None
    if gateway:
        group = {"path": cohort.scope.path, "target": cohort.scope.target}
        try:
            if urlsplit(gateway).scheme not in ("http", "https") or urlsplit(gateway).username:
                raise SidecarError("--push takes an http or https address, with no user name or password")
            push_to_gateway(gateway, _JOB, registry, group)
        except (OSError, ValueError, HTTPException) as error:
            raise SidecarError(f"cannot push the metrics to {gateway}: {error}") from None


def _registry(cohort: Cohort, verdict: Verdict) -> CollectorRegistry:
    registry, scope = CollectorRegistry(), cohort.scope

    def gauge(name: str, meaning: str, label: str | None, values: dict[str, float]) -> None:
        labels = ["path", "target", *([label] if label else [])]
        metric = Gauge(f"provenance_gate_{name}", meaning, labels, registry=registry)
        for key, value in values.items():
            metric.labels(scope.path, scope.target, *([key] if label else [])).set(value)

    gauge("passed", "1 if no check blocks, else 0.", None, {"": verdict.verdict == "pass"})
    gauge("labels_passed", "1 if the labels may be trained on, else 0.", None, {"": verdict.labels_verdict == "pass"})
    if verdict.candidate_verdict:
        gauge(
            "candidate_passed", "1 if the gain is confirmed, else 0.", None, {"": verdict.candidate_verdict == "pass"}
        )
    gauge("check_blocking", "1 if the check blocks.", "check", {c.name: c.verdict == "block" for c in verdict.checks})
    as_of = scope.as_of.timestamp() if scope.as_of else 0
    gauge("as_of_timestamp_seconds", "The ledger time that the verdict is for.", None, {"": as_of})
    gauge("decisions", "Decisions in the cohort.", None, {"": cohort.size})
    gauge("cases", "Distinct cases in the cohort.", None, {"": cohort.cases})
    known = {name: figure.value for name, figure in headline(cohort).items() if figure.value is not None}
    gauge("measure", "A measure of the cohort. Absent when it has no value.", "measure", known)
    return registry
