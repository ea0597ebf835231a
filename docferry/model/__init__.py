"""Jobs, batches, accounts and reports: typed, and with no input or output."""
