"""Each part has `measure(run)`, which yields the rows of its table."""
