"""Logs, metrics, and the checks of `docferry doctor`."""
