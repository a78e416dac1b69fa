"""The documented limits. A record that is past one is quarantined as `too_large`."""

from datetime import timedelta

RECORD_BYTES = 1 << 20
LEAST_RECORD_BYTES = 64
"""No record is smaller, so the records of a small decision or case need not be counted."""
EXCERPT_BYTES = 4096
"""How much the quarantine keeps of a record that is too large."""
DECOMPRESSED_BYTES = 16 << 20
NESTING = 32
ID_CHARACTERS = 1024
RECORDS_PER_DECISION = 1_000
BYTES_PER_DECISION = 4 << 20
DECISIONS_PER_CASE = 10_000
OUTCOMES_PER_CASE = 5_000
BYTES_PER_CASE = 4 << 20
COPIES_PER_CASE = 10_000
"""The limit on a case's decisions multiplied by the records that it copies to every one of them."""
COPIED_BYTES_PER_CASE = 16 << 20
WRITTEN_BYTES = 7_900_000
"""The largest value that the join writes. With its key and framing, a Kafka message stays under 8,000,000 bytes."""
HOLES_PER_SOURCE = 1_000
"""When a source has more holes than this, its shortest covered spans are forgotten."""
HOLDS_PER_TARGET = 500
"""When the gate, or operators, hold more separate periods than this, the closest two are joined."""
REASON_CHARACTERS = 1000
DATED_AHEAD = timedelta(days=1)
"""A record whose `event_time` is further past its recorded time is quarantined as `future_time`."""
RESTORATION_AGE = timedelta(days=1)
"""A label that was read from the ledger longer ago than this is not put back in training."""
