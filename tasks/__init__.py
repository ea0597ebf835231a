"""The five steps of a conversion: create, upload, launch, poll, download.

Each is one Celery task. `chain` joins them, and `runner` gives each its lease and deals with what goes wrong.
"""
