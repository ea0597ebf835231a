"""Reading the ledger. Nothing here changes it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

from docferry.ledger.connection import Connection, decode
from docferry.model.batch import Row, job_row, refused_row
from docferry.model.filters import JobFilter
from docferry.model.job import JobRecord, Status
from docferry.model.job_view import JobView
from docferry.model.records import (
    AccountRecord,
    BatchRecord,
    Forecast,
    Overview,
    RefusedSource,
)
from docferry.model.status import AccountStatus
from docferry.model.store import StoreReport
from docferry.model.text import folded

_PAGE = 500
_PARTS_PER_PAGE = 16
_FORECASTS_PER_SCRIPT = 50


class Reports:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = connection.prefix

    def jobs(self, ids: Sequence[str]) -> list[JobRecord | None]:
        return self._connection.records(JobRecord, "job", ids)

    def forecasts(self, ids: Sequence[str]) -> Iterator[Forecast]:
        for start in range(0, len(ids), _FORECASTS_PER_SCRIPT):
            replies = self._connection.run("client/forecast", jobs=ids[start : start + _FORECASTS_PER_SCRIPT])
            yield from (decode(Forecast, reply) for reply in replies)

    def job_ids(self, statuses: Iterable[Status], accounts: Iterable[str]) -> Iterator[str]:
        """Newest first."""
        return self._find(JobFilter(tuple(statuses)), list(accounts), None, _PAGE)

    def matching_ids(self, wanted: JobFilter, before: int | None = None, page: int = _PAGE) -> Iterator[str]:
        """Newest first, below the sequence number `before`. A few may prove not to match once they are read."""
        return self._find(wanted, self._connection.members("accounts"), before, page)

    def matching_jobs(self, wanted: JobFilter, before: int | None = None, page: int = _PAGE) -> Iterator[JobRecord]:
        return filter(wanted.matches, self.each_job(self.matching_ids(wanted, before, page), page))

    def each_job(self, ids: Iterable[str], page: int = _PAGE) -> Iterator[JobRecord]:
        remaining = iter(ids)
        while chunk := list(islice(remaining, page)):
            yield from filter(None, self.jobs(chunk))

    def search(self, ids: Sequence[str], text: str) -> list[JobRecord]:
        """Those of the jobs whose id, remote id, batch, key or source holds the text, in any case or Unicode form."""
        stored, wanted = self._connection.records(dict, "job", ids), folded(text)
        fields = ("id", "remote_id", "batch", "key", "name", "source")
        found = (job for job in stored if job and any(wanted in folded(job.get(field, "")) for field in fields))
        return [decode(JobRecord, job) for job in found]

    def accounts(self) -> list[AccountRecord]:
        return list(
            filter(None, self._connection.records(AccountRecord, "account", self._connection.members("accounts")))
        )

    def batches(self, ids: Sequence[str]) -> list[BatchRecord]:
        found = (batch for each in ids for batch in self._connection.run("client/batch_progress", ids=[each]))
        return [decode(BatchRecord, batch) for batch in found]

    def batch_ids(self, before: int | None = None) -> Iterator[str]:
        self._connection.make_ready()
        return (batch_id for _, batch_id in self._descending("batches", before, _PAGE))

    def batch_rows[AnyJob: JobView](
        self,
        batch: BatchRecord,
        view: Callable[[JobRecord, bool], AnyJob],
        span: tuple[int, int | None] = (0, None),
        only_missing: bool = False,
    ) -> Iterator[Row[AnyJob]]:
        """In the order of submission. `view` is told whether the job had ended before the batch repeated it."""
        wanted: Iterator[str] = (entry for page in self._entries(batch.id) for entry in page)
        if only_missing:
            missing = set(self.batch_members(batch.id, "missing"))
            wanted = (entry for entry in wanted if entry[0] == "{" or entry.lstrip("=") in missing)
        wanted = islice(wanted, *span)
        while entries := list(islice(wanted, _PAGE)):
            jobs = iter(self.jobs([entry.lstrip("=") for entry in entries if entry[0] != "{"]))
            for entry in entries:
                if entry[0] == "{":
                    yield refused_row(decode(RefusedSource, json.loads(entry)))
                elif job := next(jobs):
                    repeated = entry[0] == "=" and job.batch != batch.id
                    yield job_row(view(job, repeated and job.ended is not None and job.ended <= batch.created))

    def batch_members(self, batch_id: str, which: Literal["open", "missing"]) -> list[str]:
        ids: set[str] = set()
        start = 1
        while start:
            reply = self._connection.run("client/batch_members", id=batch_id, set=which, start=start)
            ids.update(reply["ids"])
            start = reply.get("next")
        return sorted(ids)

    def batch_ended(self, batch_id: str, start: int) -> list[str]:
        return self._range(f"batch:{batch_id}:ended", start, -1)

    def status(self, history: bool = False) -> dict[str, AccountStatus]:
        """By the account's id."""
        overview = self._overview(history)
        accounts = sorted(overview.accounts, key=lambda account: account.record.id)
        if self._connection.is_full():
            # Workers note it too, but there may be none.
            full = {"ends": overview.now + 1}
            accounts = [replace(account, record=replace(account.record, redis_full=full)) for account in accounts]
        return {account.record.id: AccountStatus(account, overview.now, overview.stores) for account in accounts}

    def stores(self) -> list[StoreReport]:
        """What the live workers say of theirs."""
        return sorted(self._overview().stores, key=lambda store: (store.host, store.location))

    def counters(self) -> dict[str, int]:
        with self._connection.redis() as client:
            return {name: int(value) for name, value in client.hgetall(f"{self._prefix}metrics").items()}

    def now(self) -> int:
        with self._connection.redis() as client:
            seconds, microseconds = client.time()
        return int(seconds * 1000 + microseconds // 1000)

    def _find(self, wanted: JobFilter, accounts: list[str], before: int | None, page: int) -> Iterator[str]:
        stretch: dict[str, Any] = {"before": before, "since": wanted.since, "until": wanted.until}
        for batch in self.batches([wanted.batch]) if wanted.batch else ():
            stretch |= {"above": batch.seq, "before": min(before or batch.last_seq + 1, batch.last_seq + 1)}
        conditions = {"statuses": wanted.statuses, "tenant_id": wanted.tenant_id, "metadata": dict(wanted.metadata)}
        while True:
            stretch = self._connection.run("client/find_jobs", accounts=accounts, page=page, **conditions, **stretch)
            yield from stretch.pop("ids")
            if "before" not in stretch:
                return

    def _overview(self, history: bool = False) -> Overview:
        return decode(Overview, self._connection.run("client/overview", history=history))

    def _entries(self, batch_id: str) -> Iterator[list[str]]:
        """In pages. lua/lib/parts.lua describes them."""
        stored = self._connection.records(dict, "batch", [batch_id])[0] or {}
        ids = re.findall(".{16}", stored.get("parts", ""))
        for start in range(0, len(ids), _PARTS_PER_PAGE):
            parts = self._connection.records(dict, "part", ids[start : start + _PARTS_PER_PAGE])
            yield [entry for part in parts if part for entry in part["entries"]]
        yield stored.get("tail", [])

    def _range(self, key: str, start: int, end: int) -> list[str]:
        with self._connection.redis() as client:
            return list(client.lrange(self._prefix + key, start, end))

    def _descending(self, key: str, before: int | None, page: int) -> Iterator[tuple[int, str]]:
        while True:
            with self._connection.redis() as client:
                top = "+inf" if before is None else f"({before}"
                found = client.zrevrangebyscore(self._prefix + key, top, "-inf", 0, page, withscores=True)
            for name, seq in found:
                before = int(seq)
                yield before, name
            if len(found) < page:
                return
