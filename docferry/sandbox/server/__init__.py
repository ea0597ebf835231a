"""The HTTP server, and what every stand-in on it shares: faults, gates, the request log and the control API."""
