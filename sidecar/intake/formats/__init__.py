"""Bytes to documents and back: JSON, Avro, CSV and gzip, each within the stated limits. Nothing here knows a rule."""
