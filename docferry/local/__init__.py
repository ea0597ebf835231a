"""What runs on one machine: child processes, the embedded Redis, and one `convert`."""
