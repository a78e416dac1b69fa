"""Reads single values: times, table cells, JSON and gzip within the limits, and the fields of a native record."""
