"""`sidecar check`: tries the settings on sample messages, and against the running Kafka and Redis."""
