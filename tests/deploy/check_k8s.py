"""Every kustomization, applied to a real API server that enforces the restricted Pod Security Standard."""

import os
import re
import tomllib

import pytest
import yaml

from tests.deploy.cluster import api_server, build, objects
from tests.deploy.files import ROOT, load
from tests.services.redis import KVROCKS_VERSION

FOLDERS = sorted(
    str(path.parent.relative_to(ROOT / "k8s"))
    for path in (ROOT / "k8s").rglob("kustomization.yaml")
    if load(path).get("kind") != "Component"
)


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as kubectl:

        def apply(manifests, namespace):
            labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
            space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
            kubectl("apply", "-f", "-", stdin=yaml.dump(space))
            strict = ["--server-side", "--validate=strict", "--warnings-as-errors"]
            return kubectl("apply", *strict, "--namespace", namespace, "-f", "-", stdin=manifests)

        yield apply


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_api_server_accepts(folder, apply):
    items = list(yaml.safe_load_all(build(folder)))
    namespace = items[0]["metadata"].get("namespace", folder.replace("/", "-"))
    assert apply(build(folder), namespace).count("applied") == len(items)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readinessProbe", "readynessProbe", "readynessProbe"),
        ("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", "PodSecurity"),
    ],
)
def test_the_api_server_would_notice_a_mistake(right, wrong, complaint, apply):
    with pytest.raises(AssertionError, match=complaint):
        apply(build("base").replace(right, wrong), "mistakes")


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_image_is_this_version(folder):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert set(re.findall(r"image: \S*provenance-sidecar(\S*)", build(folder))) == {f":{version}"}


def test_the_gate_finds_the_generated_settings_when_an_overlay_lists_it(tmp_path):
    resources = [os.path.relpath(ROOT / "k8s" / folder, tmp_path) for folder in ("base", "gate")]
    (tmp_path / "kustomization.yaml").write_text(yaml.dump({"resources": resources}))
    generated = {item["metadata"]["name"] for item in objects(tmp_path, "ConfigMap")}
    assert (
        set(re.findall(r"provenance-(?:settings|connections)\S*", yaml.dump(objects(tmp_path, "CronJob")))) == generated
    )


def named(name, kind):
    return [item for item in objects("overlays/production", kind) if item["metadata"]["name"] == name]


def test_the_workers_can_reach_kvrocks():
    (server,), (service,), (network,) = (
        named("provenance-kvrocks", kind) for kind in ("StatefulSet", "Service", "NetworkPolicy")
    )
    (workers,), (their_network,) = (named("provenance-sidecar", kind) for kind in ("Deployment", "NetworkPolicy"))
    pod, egress = server["spec"]["template"], their_network["spec"]["egress"][-1]
    labels, port = pod["metadata"]["labels"], service["spec"]["ports"][0]["port"]
    assert service["spec"]["selector"] == network["spec"]["podSelector"]["matchLabels"] == labels
    assert egress == {"ports": [{"port": port}], "to": [{"podSelector": {"matchLabels": labels}}]}
    allowed = network["spec"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    assert allowed.items() <= workers["spec"]["template"]["metadata"]["labels"].items()
    assert f"redis://{service['metadata']['name']}:{port}/0" in build("overlays/production")
    assert pod["spec"]["containers"][0]["image"] == f"apache/kvrocks:{KVROCKS_VERSION}"


def test_selectors_and_names_find_their_objects():
    """An API server accepts a selector that matches nothing."""
    kinds = ["Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy", "ServiceMonitor", "ScaledObject"]
    (workers,), (service,), (budget,), (network,), (monitor,), (scaler,) = (
        named("provenance-sidecar", kind) for kind in kinds
    )
    pod_labels = workers["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["selector"] == pod_labels
    assert budget["spec"]["selector"]["matchLabels"] == pod_labels
    assert network["spec"]["podSelector"]["matchLabels"] == pod_labels

    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "provenance-sidecar"

    assert scaler["spec"]["scaleTargetRef"]["name"] == workers["metadata"]["name"]
    assert "replicas" not in workers["spec"]
    for trigger in scaler["spec"]["triggers"]:
        assert f'namespace="{workers["metadata"]["namespace"]}"' in trigger["metadata"]["query"]
