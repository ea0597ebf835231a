"""What a listing of jobs or a total of payments is narrowed to."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Self, TypedDict

from docferry.errors import InvalidRequest
from docferry.model.job import JobRecord, Status
from docferry.model.tenants import checked_metadata, tenant_id

# ISO 8601 as text, down to a month such as 2027-01. A time without a zone is in UTC.
Moment = datetime | date | str


class Filters(TypedDict, total=False):
    status: str | Iterable[str] | None
    tenant: str | None
    metadata: Mapping[str, str] | None
    # The batch that first recorded the job.
    batch: str | None
    # When the job was created: from `since` on, and before `until`.
    since: Moment | None
    until: Moment | None
    # The code of a warning that the job has.
    warning: str | None
    # The id of a `convert` task in the application's Celery app.
    task_id: str | None


@dataclass(frozen=True, slots=True)
class JobFilter:
    """Times are milliseconds, and `until` is the first that is left out."""

    statuses: tuple[Status, ...] = tuple(Status)
    tenant_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    batch: str | None = None
    since: int | None = None
    until: int | None = None
    warning: str | None = None
    task_id: str | None = None

    @classmethod
    def parse(
        cls,
        status: str | Iterable[str] | None = None,
        tenant: str | None = None,
        metadata: Mapping[str, str] | None = None,
        batch: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        warning: str | None = None,
        task_id: str | None = None,
    ) -> Self:
        return cls(
            _statuses(status),
            None if tenant is None else tenant_id(tenant),
            {} if metadata is None else checked_metadata(metadata),
            batch,
            _milliseconds(since, "since"),
            _milliseconds(until, "until"),
            warning,
            task_id,
        )

    def matches(self, job: JobRecord) -> bool:
        """The record has the last word, since it is read a moment after the indexes."""
        return (
            not job.erased
            and job.status in self.statuses
            and self.tenant_id in (None, job.tenant_id)
            and self.metadata.items() <= job.metadata.items()
            and self.warning in (None, *(each.code for each in job.warnings))
            and self.batch in (None, job.batch)
            and (self.since is None or self.since <= job.created)
            and (self.until is None or job.created < self.until)
        )


def metadata_of(pairs: Iterable[str] | None) -> dict[str, str]:
    """From the KEY=VALUE pairs of a command line or a URL."""
    metadata: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or name in metadata:
            raise InvalidRequest("Give metadata as KEY=VALUE, with each key once.", field="metadata")
        metadata[name] = value
    return metadata


def _statuses(status: str | Iterable[str] | None) -> tuple[Status, ...]:
    try:
        names = [status] if isinstance(status, str) else status or Status
        return tuple(dict.fromkeys(Status(name.lower()) for name in names))
    except ValueError:
        raise InvalidRequest(f"status must be one of: {', '.join(Status)}.", field="status") from None


def _milliseconds(given: Moment | None, name: str) -> int | None:
    if given is None:
        return None
    text = given.isoformat() if isinstance(given, date) else given
    with suppress(TypeError, ValueError):
        time = datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)
        return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
    raise InvalidRequest(f"{name} must be a time such as 2027-01, 2027-01-31 or 2027-01-31T09:30Z.", field=name)
