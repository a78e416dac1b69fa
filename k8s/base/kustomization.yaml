# The processor. It needs a Secret named provenance-sidecar: see docs/how-to/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml, network-policy.yaml]
labels:
  - pairs: {app.kubernetes.io/name: provenance-sidecar}
images:
  - {name: provenance-sidecar, newTag: 0.1.0}
# Generated names change with the content, so a change of settings rolls the workers.
configMapGenerator:
  - name: provenance-settings
    files: [sidecar.toml]
  - name: provenance-connections
    literals:
      - SIDECAR_KAFKA__BOOTSTRAP=kafka:9092
      - SIDECAR_REDIS__URL=redis://redis:6379/0
