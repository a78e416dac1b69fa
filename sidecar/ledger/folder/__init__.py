"""The ledger as a folder of JSON Lines files, which a replay or the embedded sidecar writes."""
