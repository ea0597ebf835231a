"""Results at their destinations: receipts, checks, and delivery that is whole or not at all."""
