"""Questions asked of a cohort of the ledger: measures, the release gate, training sets, the audit and the report."""
