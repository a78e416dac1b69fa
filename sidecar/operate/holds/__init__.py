"""`sidecar hold` and `sidecar gate --enforce`: keeping a period's labels out of training, and bringing them back."""
