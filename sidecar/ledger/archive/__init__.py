"""The ledger's older records as Delta Lake tables, in a folder or on S3. `sidecar archive` runs `writer`.

No commit spans two tables, so these rules keep them consistent:

- A table commits rows together with the Kafka offsets that follow them. Its files and its topic's tail never overlap.
- The clock is committed to the journal's table after every topic has been copied up to it. A reader opens that table
  first, so whichever version of another table it opens later is complete up to that clock.
- A commit succeeds only on the version that its writer read. Of two writers, one fails and has changed nothing.
- A file is never changed. A purge or a compaction writes a new one, and the old one stays a while for its readers.
"""
