"""Where a partition's state is kept: Redis or SQLite."""
