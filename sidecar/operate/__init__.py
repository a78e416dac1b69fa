"""The commands for whoever is on call: they show what happened, and mend it."""
