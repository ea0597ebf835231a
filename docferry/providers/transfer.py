"""Files to and from signed links. The links are secrets, and no message here holds one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

import httpx

from docferry import progress
from docferry.conversion import Trouble
from docferry.errors import DocferryError
from docferry.providers.http import network_trouble, retry_after, unexpected_answer

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


def put(client: httpx.Client, url: str, headers: Mapping[str, str], size: int, chunks: Iterator[bytes]) -> bool:
    """Returns whether the answer proves that the file was stored. A proxy can say 200 too, but gives no ETag."""
    # Without a length httpx would send chunks, which object stores refuse.
    sized = httpx.Headers(headers)
    sized.setdefault("Content-Length", str(size))
    with _reaching_storage():
        response = client.put(url, headers=sized, content=chunks)
    if response.status_code == 413 or (response.is_client_error and "<Code>EntityTooLarge</Code>" in response.text):
        raise Trouble(DocferryError("The service refused the file as too large.", code="source_too_large"), "final")
    _check(response)
    return "ETag" in response.headers and not response.content


def get(client: httpx.Client, url: str, file: BinaryIO) -> None:
    """Goes on from what `file` holds if the storage serves ranges. httpx itself refuses a body that is cut short."""
    have = file.tell()
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with _reaching_storage(), client.stream("GET", url, headers=headers, follow_redirects=True) as response:
        part = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        resumed = response.status_code == 206 and part is not None and int(part[1]) == have
        if not resumed and (response.is_success or response.status_code == 416):
            file.seek(0)
            file.truncate()
        if response.status_code == 206 and not resumed:
            raise unexpected_answer("the range that was asked for")
        _check(response)
        for chunk in response.iter_bytes():
            file.write(chunk)
            progress.report()
    if resumed and part and part[2] not in ("*", str(file.tell())):
        raise failure("sent only a part of the result")


def failure(what: str, retry_after: float | None = None) -> Trouble:
    error = DocferryError(f"The service's file storage {what}.", code="transfer_failed", retryable=True)
    return Trouble(error, "job", retry_after=retry_after)


@contextmanager
def _reaching_storage() -> Iterator[None]:
    try:
        yield
    except httpx.InvalidURL:
        raise unexpected_answer("a usable link") from None
    except httpx.HTTPError as error:
        raise network_trouble("the service's file storage", error, "job") from None


def _check(response: httpx.Response) -> None:
    # Storage never sees the API key, so even a 403 only calls for a fresh link.
    if not response.is_success:
        raise failure(f"answered {response.status_code}", retry_after(response))
