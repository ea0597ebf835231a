"""Downloads a source, with a webhook's guard on each redirect. No error quotes a URL."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import BinaryIO
from urllib.parse import urljoin

import httpx

from docferry.client.submit.finding import Url
from docferry.errors import InvalidDocument, InvalidRequest
from docferry.files import locations
from docferry.model.text import printable
from docferry.notify.post import Forbidden, Unreachable, answer, within
from docferry.notify.targets import check_url

# A presigned URL with a session token is longer than a webhook's may be.
LONGEST_URL = 8000
MOST_REDIRECTS = 5
TIME_LIMIT = 600
STALL_SECONDS = 30

_HEADERS = {"User-Agent": f"docferry/{version('docferry')}", "Accept-Encoding": "identity"}


def download(url: Url, file: BinaryIO, most_mb: int) -> None:
    # The caller's thread may be running an event loop already.
    thread = ThreadPoolExecutor(1)
    try:
        thread.submit(within, TIME_LIMIT, _follow(url.address, url.name, file, most_mb, url.allow_private)).result()
    except Forbidden as error:
        raise InvalidRequest(str(error), field="url") from None
    except Unreachable as error:
        raise _refusal("source_unreadable", url.name, str(error), retryable=True) from None
    finally:
        thread.shutdown(wait=False)


async def _follow(url: str, name: str, file: BinaryIO, most_mb: int, allow_private: bool) -> None:
    try:
        async with asyncio.timeout(None) as stall:
            for _ in range(MOST_REDIRECTS + 1):
                check_url(url, allow_private, "url", LONGEST_URL)
                _put_off(stall)
                async with answer("GET", url, _HEADERS, allow_private=allow_private) as response:
                    if not response.has_redirect_location:
                        return await _save(response, name, file, most_mb, stall)
                    url = _redirected(url, response)
    except TimeoutError:
        raise Unreachable(f"Nothing came for {STALL_SECONDS:g} s.") from None
    raise _refusal("source_unreadable", name, f"It redirects more than {MOST_REDIRECTS} times.")


def _redirected(url: str, response: httpx.Response) -> str:
    try:
        return urljoin(url, str(response.headers["Location"]))
    except ValueError:
        raise Forbidden("The URL redirects to one that isn't valid.") from None


async def _save(response: httpx.Response, name: str, file: BinaryIO, most_mb: int, stall: asyncio.Timeout) -> None:
    if (status := response.status_code) != 200:
        code = "source_missing" if status in (404, 410) else "source_unreadable"
        raise _refusal(code, name, f"The server answered {status}.", retryable=status in (408, 429) or status >= 500)
    too_large = _refusal("source_too_large", name, f"It is over the limit of {most_mb} MiB.")
    if int(response.headers.get("Content-Length", 0)) > most_mb * 2**20:
        raise too_large
    # Raw, so that nothing small unpacks into something huge.
    async for chunk in response.aiter_raw():
        if file.tell() + len(chunk) > most_mb * 2**20:
            raise too_large
        with locations.reaching(tempfile.gettempdir()):
            file.write(chunk)
        _put_off(stall)


def _put_off(stall: asyncio.Timeout) -> None:
    stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)


def _refusal(code: str, name: str, cause: str, retryable: bool = False) -> InvalidDocument:
    message = f"{printable(name)} can't be downloaded. {cause}"
    return InvalidDocument(message, code=code, retryable=retryable, field="url")
