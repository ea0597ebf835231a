"""All that docferry uses of Starlette beyond its documented API."""

from starlette.formparsers import MultiPartParser


def spool_uploads_past(size: int) -> None:
    """For the whole process: a larger uploaded file goes to disk."""
    MultiPartParser.spool_max_size = size
