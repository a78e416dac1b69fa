apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: provenance-kvrocks
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: provenance-kvrocks}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: redis}]
      from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: provenance-sidecar}}
