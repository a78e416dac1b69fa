"""`sidecar run` with no Kafka: records come over HTTP, and the state and the ledger are in one folder."""
