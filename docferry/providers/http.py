"""Requests to a service's API, with every way that they can fail turned into Trouble."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from tempfile import TemporaryFile
from typing import IO, Any, Protocol, Self
from urllib.parse import urlsplit

import httpx
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from docferry.conversion import Scope, SourceReader, Trouble
from docferry.errors import DocferryError
from docferry.model.account import Account
from docferry.providers.proxies import ProxyRouter

_LONGEST_RETRY_AFTER = 3600
_DENIED = (401, 403)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_URL_QUERY = re.compile(r"""(https?://[^\s?]*)\?[^\s"'<>)]*""", re.IGNORECASE)
# Hiding a shorter API key, such as "sandbox" or "test", would only garble the service's words and codes.
_SHORTEST_SECRET = 8

# Loading the certificates takes longer than most requests, so it happens once.
tls_context = cache(httpx.create_ssl_context)


@dataclass(eq=False)
class HttpTrouble(Trouble):
    """An answer that wasn't a 2xx. It is `explained` if it has an error object that says whether a retry can help."""

    status: int
    explained: bool

    def with_scope(self, scope: Scope, code: str | None = None) -> Self:
        """A new value, for a provider that knows more about the request than its answer tells."""
        said = self.error
        error = DocferryError(said.message, code=code or said.code, retryable=scope != "final", field=said.field)
        return replace(self, error=error, scope=scope)


def new_client(account: Account, stall_seconds: float) -> httpx.Client:
    return httpx.Client(
        headers={"User-Agent": f"docferry/{version('docferry')}"},
        timeout=httpx.Timeout(stall_seconds, connect=min(stall_seconds, 10)),
        transport=ProxyRouter(account.base_url, tls_context()),
    )


def quick_tries[T](attempt: Callable[[], T]) -> T:
    """For requests that are safe to repeat. Longer trouble parks the job instead of a worker."""

    def passing(error: BaseException) -> bool:
        return isinstance(error, Trouble) and error.scope in ("service", "job") and error.retry_after is None

    wait = wait_random_exponential(multiplier=0.05, max=0.5)
    return Retrying(retry=retry_if_exception(passing), stop=stop_after_attempt(3), wait=wait, reraise=True)(attempt)


def retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    try:
        if text[:1].isdigit():
            seconds = float(text)
        else:
            # A date is measured against the server's own clock, which may differ from this one.
            now = parsedate_to_datetime(response.headers["Date"]) if "Date" in response.headers else datetime.now(UTC)
            seconds = (parsedate_to_datetime(text) - now).total_seconds()
    except TypeError, ValueError:
        return 1 if response.status_code == 429 else None
    return min(max(seconds, 0.5), _LONGEST_RETRY_AFTER)


def network_trouble(peer: str, error: httpx.HTTPError, scope: Scope) -> Trouble:
    # Only a failure to connect is quoted: other messages can hold a header or a signed URL.
    never_sent = isinstance(error, _NEVER_SENT)
    cause = f"{type(error).__name__}: {error}" if never_sent else type(error).__name__
    problem = DocferryError(f"No answer from {peer} ({cause}).", code="network_error", retryable=True)
    return Trouble(problem, scope, refused=never_sent)


def unexpected_answer(what: str) -> Trouble:
    message = f"The service's answer wasn't {what}. Is the base URL right, or is a proxy in the way?"
    return Trouble(DocferryError(message, code="unexpected_answer", retryable=True), "service")


class Pace(Protocol):
    """What all workers share of an account's rate limit."""

    def wait_for_turn(self) -> None:
        """Raises Trouble during a pause that the service has asked for."""

    def slow_down(self, trouble: Trouble) -> None: ...


class Http:
    def __init__(
        self, account: Account, stall_seconds: float, on_answer: Callable[[str], None], pace: Pace | None = None
    ) -> None:
        self._pace = pace
        self._account = account
        self._on_answer = on_answer
        self._host = urlsplit(account.base_url).hostname
        # Storage has a client of its own, so that no cookie or header of the API's can reach another host.
        self._api, self.storage = new_client(account, stall_seconds), new_client(account, stall_seconds)
        #: The statuses that are worth a retry when the answer doesn't say, if the service documents them.
        self.retried_statuses: Collection[int] | None = None

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        *,
        body: Any = None,
        query: Any = None,
        form: Mapping[str, Any] | None = None,
        files: Mapping[str, tuple[str, SourceReader]] | None = None,
    ) -> httpx.Response:
        """One try. No redirect is followed: only this host gets the API key.

        `body` is bytes or a source, or else is sent as JSON. `files` has a file name and a source for each field.
        """
        if self._pace:
            self._pace.wait_for_turn()
        try:
            with ExitStack() as spools:
                if callable(body):
                    sent: dict[str, Any] = {"content": _spooled(body, spools)}
                else:
                    sent = {"content" if isinstance(body, bytes) else "json": body}
                parts = {field: (name, _spooled(source, spools)) for field, (name, source) in (files or {}).items()}
                url = self._account.base_url + path
                response = self._api.request(method, url, headers=headers, params=query, data=form, files=parts, **sent)
        except httpx.HTTPError as error:
            self._on_answer("none")
            raise network_trouble(str(self._host), error, "service") from None
        self._on_answer(str(response.status_code))
        if not response.is_success:
            trouble = self._classify(response)
            if self._pace and trouble.retry_after:
                self._pace.slow_down(trouble)
            raise trouble
        return response

    def scrub(self, text: object) -> str:
        """The service's own words, short and without secrets."""
        return str(self.redact(str(text))[:1000])

    def redact(self, value: Any) -> Any:
        """A JSON value without the API key or any link's signature."""
        if isinstance(value, dict):
            return {name: self.redact(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.redact(each) for each in value]
        if not isinstance(value, str):
            return value
        # An API key that is a header's whole value may come back without its scheme.
        for word in (self._account.api_key or "").split():
            if len(word) >= _SHORTEST_SECRET:
                value = value.replace(word, "[key]")
        return _URL_QUERY.sub(r"\1", value).encode(errors="replace").decode()

    def error_of(self, said: Mapping[str, Any], message: str, code: str, retryable: bool) -> DocferryError:
        """The service's error object, scrubbed. `message` and `code` stand in for any that it lacks."""
        message, code = self.scrub(said.get("message") or message), self.scrub(said.get("code") or code)
        field = self.scrub(said["field"]) if said.get("field") else None
        return DocferryError(message, code=code, retryable=retryable, field=field)

    def _classify(self, response: httpx.Response) -> HttpTrouble:
        status, said = response.status_code, _error_object(response)
        if explained := isinstance(said.get("retryable"), bool):
            retryable = said["retryable"]
        elif self.retried_statuses is not None:
            retryable = status in self.retried_statuses
        else:
            from_proxy = not said and response.text.lstrip().startswith("<")
            retryable = not 400 <= status < 500 or status in (404, 408, 429) or (from_proxy and status not in _DENIED)
        scope: Scope = "service" if retryable else "key" if status in _DENIED else "final"
        if status == 402:
            scope = "credit"
        message = f"{self._host} answered {status} {response.reason_phrase}."
        error = self.error_of(said, message, f"http_{status}", retryable=scope != "final")
        refused, wait = 400 <= status < 500 and status != 408, retry_after(response) if scope == "service" else None
        return HttpTrouble(error, scope, status, explained, refused=refused, retry_after=wait)


def _spooled(source: SourceReader, spools: ExitStack) -> IO[bytes]:
    """From a file, a request has a length, and doesn't begin until the whole source has proved to be the right one."""
    file = spools.enter_context(TemporaryFile())  # noqa: SIM115
    file.writelines(source())
    file.seek(0)
    return file


def json_value(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError, RecursionError:
        raise unexpected_answer("JSON") from None


def json_object(response: httpx.Response) -> dict[str, Any]:
    body = json_value(response)
    if not isinstance(body, dict):
        raise unexpected_answer("a JSON object")
    return body


def _error_object(response: httpx.Response) -> dict[str, Any]:
    try:
        body = json_object(response)
    except Trouble:
        return {}
    inner = body.get("error")
    if isinstance(inner, str):
        body = {"message": inner} | body
    return _with_detail(body | inner if isinstance(inner, dict) else body)


def _with_detail(said: dict[str, Any]) -> dict[str, Any]:
    """A `detail` is an error object, a message, or a list of the request's faults."""
    detail = said.get("detail")
    if isinstance(detail, dict) and detail.keys() & {"code", "message"}:
        said, detail = detail | said, detail.get("message")
    if not detail:
        return said
    words = "; ".join(map(_fault_in_words, detail if isinstance(detail, list) else [detail]))
    message = said.get("message")
    return said | {"message": f"{message} ({words})" if message and message != words else words}


def _fault_in_words(fault: Any) -> str:
    match fault:
        case {"loc": list(place), "msg": message}:
            return f"{'.'.join(map(str, place))}: {message}"
        case {"msg": message} | {"message": message}:
            return str(message)
    return str(fault)
