"""`sidecar quarantine`: lists the open entries, sends their records again, or dismisses them."""
