"""`sidecar explain`: what happened to one decision, and why its labels say what they do."""
