"""Measures docferry, on its default settings, beside its peers. Run it with `ops/bench`."""
