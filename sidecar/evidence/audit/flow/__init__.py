"""The audit of a whole system: cases followed from stage to stage."""
