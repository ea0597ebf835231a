"""What a trial's answers say of each row of "What is not known" in docs/vendor-contract.md."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from docferry.model.text import counted, duration
from docferry.providers.pdfcraft import wire
from docferry.providers.pdfcraft.live.session import Answer, Session

_MONEY = re.compile("balance|credit|price|cost|limited", re.IGNORECASE)


class Unknowns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._errors = [answer for answer in session.answers if not answer.ok and not answer.from_storage]
        self._records = [each.body for each in session.to("a create", "the task") if each.ok and each.body]

    def rows(self) -> dict[str, str]:
        """Each row has what was seen, or else why nothing was."""
        stopped = "the checks stopped before that, or no answer came"
        rows: dict[str, tuple[Iterable[str], str]] = {
            "The envelope of an error": (map(self._shape, self._errors), "no error came"),
            "Whether an empty list has `transforms`": (self._empty_lists(), "no list was found empty"),
            "Statuses beyond the five": (self._statuses(), stopped),
            "Error codes, but for the two above": (self._codes(), "no error came"),
            "What empty credit looks like": (self._refused_launches(), "it takes --pay on an account without credit"),
            "Which 2xx a request gets": (self._successes(), "no request got one"),
            "What a second PUT gets": (map(self._session.outcome, self._session.to("a second PUT")), stopped),
            "The order of lists and their page size": (self._lists(), stopped),
            "The fields of an observation": (self._observations(), stopped),
            "The format of `expires_at`, and the length of deadlines": (self._deadlines(), stopped),
            "Limits on size, pages and request rate": (self._limits(), "no request was answered"),
            "Whether storage serves ranges": (self._ranges(), stopped),
            "The answer to a refund": (self._refunds(), "it takes --pay and a task that fails"),
            'Balance, prices and "limited output"': (self._money(), stopped),
        }
        return {row: "; ".join(dict.fromkeys(seen)) or f"not seen: {why}" for row, (seen, why) in rows.items()}

    def _shape(self, answer: Answer) -> str:
        return "no JSON object" if answer.body is None else self._session.fields(answer.body)

    def _first_pages(self) -> list[Answer]:
        requests = (f"the {name} list" for name in (wire.WAITING, wire.RUNNING, wire.FINISHED))
        return [answer for answer in self._session.to(*requests) if answer.ok]

    def _empty_lists(self) -> Iterator[str]:
        return (f"an empty list is {self._shape(answer)}" for answer in self._first_pages() if answer.records == [])

    def _statuses(self) -> Iterator[str]:
        records = [*self._records, *(record for answer in self._first_pages() for record in answer.records or ())]
        if statuses := sorted({self._session.word(record.get("status")) for record in records}):
            yield f"tasks had these statuses: {', '.join(statuses)}"

    def _codes(self) -> Iterator[str]:
        for answer in self._errors:
            yield f"{answer.request}: {self._session.outcome(answer)}" + ("" if answer.code else " without a code")

    def _refused_launches(self) -> Iterator[str]:
        for answer in self._session.to("the launch"):
            if 400 <= answer.status < 500 and answer.status not in (408, 409, 429):
                yield f"the launch was refused with {self._session.outcome(answer)} {self._shape(answer)}"

    def _successes(self) -> Iterator[str]:
        successes = [answer for answer in self._session.answers if answer.ok]
        for answer in successes:
            if answer.request == "the upload":
                etag = "with" if "ETag" in answer.response.headers else "without"
                yield f"the upload: {answer.status} {etag} an ETag"
            elif answer.status not in (200, 206) or answer.response.request.method != "GET":
                yield f"{answer.request}: {answer.status}"
        if any(answer.status == 200 and answer.response.request.method == "GET" for answer in successes):
            yield "other reads: 200"

    def _lists(self) -> Iterator[str]:
        made = [answer.get("uuid") for answer in self._session.to("a create") if answer.ok]
        for request in ("a page of one", "the search for the new task"):
            listed = [record["uuid"] for answer in self._session.to(request) for record in answer.records or ()]
            if len(ours := [uuid for uuid in listed if uuid in made]) == 2:
                yield f"of two new tasks, the {'older' if ours == made else 'newer'} came first"
                break
        for answer in self._session.answers:
            if answer.ok and answer.response.request.url.params.get("limit") == "100" and answer.get("next_cursor"):
                yield f"asked for 100, a page that wasn't the last had {len(answer.records or ())}"

    def _observations(self) -> Iterator[str]:
        for answer in self._session.to("an observation"):
            about = self._session.word(answer.get("status")) if answer.ok else self._session.outcome(answer)
            yield f"{about}: {self._shape(answer)}"

    def _deadlines(self) -> Iterator[str]:
        for status, value in {self._session.word(r.get("status")): r.get("expires_at") for r in self._records}.items():
            yield f"{status}: {'none' if value is None else _deadline(value)}"

    def _limits(self) -> Iterator[str]:
        if not (answers := self._session.answers):
            return
        limited = [answer for answer in answers if answer.status == 429]
        yield f"{len(limited)} of {counted(len(answers), 'answer')} had the status 429"
        for answer in limited:
            wait = answer.response.headers.get("Retry-After")
            yield f"Retry-After: {self._session.word(wait)}" if wait else "no Retry-After"
        names = {name for answer in answers for name in answer.response.headers if "ratelimit" in name.replace("-", "")}
        yield from (f"header {self._session.word(name)}" for name in sorted(names))
        yield "size and pages were not tried"

    def _ranges(self) -> Iterator[str]:
        for answer in self._session.to("a range of the uploaded file", "a range of the result"):
            yield f"{answer.request}: {'yes' if answer.status == 206 else 'no'} ({answer.status})"

    def _refunds(self) -> Iterator[str]:
        return (f"{self._session.outcome(each)} {self._shape(each)}" for each in self._session.to("the refund"))

    def _money(self) -> Iterator[str]:
        if self._records:
            fields = self._session.fields({name: value for each in self._records for name, value in each.items()})
            yield f"{'a' if _MONEY.search(fields) else 'no'} field of a record looks like one: {fields}"


def _deadline(value: object) -> str:
    """The form, with 9 for each digit and `a` for each letter, and the time that is left."""
    form = re.sub("[^9TZ:.,+ -]", "a", re.sub(r"\d", "9", str(value)[:40]))
    with suppress(ValueError, TypeError):
        return f"{form}, in {duration((datetime.fromisoformat(str(value)) - datetime.now(UTC)).total_seconds())}"
    return f"{form}, which isn't RFC 3339"
