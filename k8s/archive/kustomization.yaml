# Archives the ledger and trims its topics, every hour. It does nothing until SIDECAR_ARCHIVE__LOCATION is set.
# List it in an overlay's `resources` beside the base, whose settings it reads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cron-job.yaml]
images:
  - {name: provenance-sidecar, newTag: 0.1.0}
