"""Where the records of a load wait until it is committed: in blocks, in a topic or in an embedded sidecar's folder.

Nothing reads them before the commit, so a load that is interrupted has no effect.
"""
