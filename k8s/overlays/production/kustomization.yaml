# Kafka over TLS with SCRAM, three copies of every topic, the state in Kvrocks, the hourly gate, alerts, and scaling on lag.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: provenance
resources: [../../base, ../../gate]
components: [../../components/kvrocks, ../../components/monitoring, ../../components/autoscaling]
images:
  - {name: provenance-sidecar, newName: registry.example.com/provenance-sidecar}
configMapGenerator:
  - name: provenance-connections
    behavior: merge
    literals:
      - SIDECAR_KAFKA__BOOTSTRAP=kafka.example.com:9093
      - SIDECAR_KAFKA__REPLICATION=3
      - SIDECAR_KAFKA__SECURITY_PROTOCOL=SASL_SSL
      - SIDECAR_KAFKA__SASL_MECHANISM=SCRAM-SHA-512
      - SIDECAR_KAFKA__USERNAME=provenance-sidecar
      - SIDECAR_KAFKA__PASSWORD_FILE=/etc/kafka/password
      - SIDECAR_KAFKA__CA_FILE=/etc/kafka/ca.crt
patches:
  - path: kafka-credentials.yaml
