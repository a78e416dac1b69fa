"""Kafka plumbing that the runtime, the ledger's readers and the operators' commands share: clients, topics, reading."""
