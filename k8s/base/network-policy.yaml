apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: provenance-sidecar
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: provenance-sidecar, app.kubernetes.io/component: worker}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http}]
      from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
        # Pods that post records, in any namespace.
        - namespaceSelector: {}
          podSelector: {matchLabels: {provenance-sidecar/client: "true"}}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # Kafka, Redis and Sentinel, anywhere. Narrow this with `to`, and add a schema registry's port if you use one.
    - ports: [{port: 9092, endPort: 9096}, {port: 6379, endPort: 6380}, {port: 26379}]
    # S3, for commands that are run in a worker's pod and read the archive. Remove it if you have none.
    - ports: [{port: 443}]
