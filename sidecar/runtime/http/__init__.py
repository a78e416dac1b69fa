"""The HTTP side of `run` and `capture`."""
