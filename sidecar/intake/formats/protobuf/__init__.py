"""Protobuf. Only `wire` may be imported at the start: the other modules load Google's library."""
