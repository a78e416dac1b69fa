# One Kvrocks on a volume, as the workers' store. It needs redis-password in the Secret provenance-sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [../../../deploy/kvrocks, stateful-set.yaml, service.yaml, network-policy.yaml]
configMapGenerator:
  - name: provenance-connections
    behavior: merge
    literals: [SIDECAR_REDIS__URL=redis://provenance-kvrocks:6666/0]
patches:
  - target: {kind: NetworkPolicy, name: provenance-sidecar}
    patch: |
      - op: add
        path: /spec/egress/-
        value:
          ports: [{port: 6666}]
          to: [{podSelector: {matchLabels: {app.kubernetes.io/name: provenance-kvrocks}}}]
