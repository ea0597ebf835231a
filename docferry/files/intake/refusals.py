"""The errors that more than one check raises."""

from docferry.errors import InvalidDocument
from docferry.model.text import printable

CHANGED = "changed while it was read"


def refusal(code: str, name: str, cause: str) -> InvalidDocument:
    """`cause` continues a sentence that starts with the file's name."""
    retryable = code == "source_incomplete"
    facts = {"source_path": printable(name), "cause": printable(cause)}
    return InvalidDocument("$source_path $cause.", code=code, retryable=retryable, field="source", facts=facts)


def incomplete(name: str, sign: str) -> InvalidDocument:
    return refusal("source_incomplete", name, f"{sign}. If it is still being copied, submit it again once it is whole")


def too_large(name: str, limit: int) -> InvalidDocument:
    return refusal("source_too_large", name, f"is over the limit of {limit >> 30} GiB. Split it")


def unreadable(name: str, error: Exception) -> InvalidDocument:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return refusal("source_missing", name, "doesn't exist")
    return refusal("source_unreadable", name, f"can't be read: {getattr(error, 'strerror', None) or error}")
