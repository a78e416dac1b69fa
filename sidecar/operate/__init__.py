"""For whoever is on call: see what happened, and mend it."""
