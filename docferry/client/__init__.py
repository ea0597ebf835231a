"""What applications use: the clients, and their handles on jobs and batches."""
