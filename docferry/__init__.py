"""Carry documents through PDF Craft on Celery workers."""
