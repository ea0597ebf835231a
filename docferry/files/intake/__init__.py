"""What happens to people's files before a job is recorded: finding them, checking them, naming their results."""
