"""Who bears the errors: fairness notions, the long run, and the flow of cases through a whole system."""
