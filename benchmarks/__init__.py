"""Measurements of speed and size. docs/reference/performance.md gives the method and the figures."""
