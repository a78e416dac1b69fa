"""The ledger as Parquet files, which `sidecar archive` copies from the topics."""
