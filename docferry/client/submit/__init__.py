"""From what a caller hands in to jobs in the ledger. Everything that can be refused early is refused here."""
