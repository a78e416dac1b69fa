"""`sidecar load`: sends files to the running sidecar."""
