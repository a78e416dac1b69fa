"""`sidecar measure`: how far a cohort's labels are shaped by the decisions themselves."""
