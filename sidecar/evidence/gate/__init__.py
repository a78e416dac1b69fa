"""`sidecar gate`: the checks that decide whether a cohort may be trained on."""
