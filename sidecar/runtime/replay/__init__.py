"""The pipeline over files, in one process, with its state on local disk."""
