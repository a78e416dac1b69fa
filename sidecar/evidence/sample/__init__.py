"""Evidence from outside the loop: a random sample of decisions for an independent source to review."""
