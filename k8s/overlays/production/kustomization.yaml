# Kafka over TLS with SCRAM, three copies of every topic, the state in Kvrocks, the hourly archive and gate,
# alerts, and scaling on lag.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: provenance
resources: [../../base, ../../archive, ../../gate]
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
      # Give a location, such as s3://my-bucket/{prefix}, to archive the ledger. See docs/how-to/archive.md.
      - SIDECAR_ARCHIVE__LOCATION=
      - SIDECAR_ARCHIVE__REGION=us-east-1
      - SIDECAR_ARCHIVE__TRIM_AFTER=7d
patches:
  - path: kafka-credentials.yaml
