"""Where a partition's state is kept: Redis, Valkey or Kvrocks, or else SQLite."""
