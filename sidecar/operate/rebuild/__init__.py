"""Makes a ledger again from its own records, under other settings.

`source` opens the old ledger at one moment. The `from_*` modules take the records out of its labels, quarantine,
journal and state, and put them in an `inventory` on disk. `remapping` swaps some for what a mended mapping gives, and
`reconciling` settles the records that were found twice or only in part. `rejoin` then replays them in order.

A ledger does not hold all of its input. So among the records go `steps` that carry over what the old labels prove,
and that give a label a gap where something may be missing.
"""
