"""Lookups over HTTP: what `explain` says of an open decision, worked out from the state alone."""
