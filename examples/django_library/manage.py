"""A Django site whose customers upload PDFs and search their text. docs/guides/django.md explains it, and runs it."""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "library.settings")
    execute_from_command_line()
