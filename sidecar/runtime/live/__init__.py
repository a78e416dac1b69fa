"""The live processor: Kafka holds the truth, and Redis a copy of the state."""
