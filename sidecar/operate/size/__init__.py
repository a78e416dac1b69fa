"""`sidecar size`: what a load needs, measured by running a sample of its records through the join."""
