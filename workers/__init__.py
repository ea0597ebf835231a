"""The processes that do the work: Celery workers with their background loops, their supervisor, and Flower."""
