"""Reading the ledger. Nothing here changes it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, islice, product
from typing import Any, Literal

from docferry.ledger.connection import Connection, decode
from docferry.ledger.jobs import CHUNK
from docferry.ledger.listing import Listing
from docferry.ledger.overview import read_overview
from docferry.model.batch import Row, job_row, refused_row
from docferry.model.filters import JobFilter
from docferry.model.job import UNFINISHED, JobRecord, Status
from docferry.model.job_view import JobView
from docferry.model.records import (
    AccountRecord,
    BatchRecord,
    Outlook,
    RefusedSource,
    StoreRecord,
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

    def outlooks(self, ids: Sequence[str], forecast: bool = False) -> Iterator[Outlook]:
        """Only a `forecast` has a position and an eta."""
        for chunk in batched(ids, _FORECASTS_PER_SCRIPT if forecast else CHUNK, strict=False):
            replies = self._connection.run("client/outlooks", jobs=chunk, forecast=forecast)
            yield from (decode(Outlook, reply) for reply in replies)

    def with_outlooks[AnyJob: JobView](self, jobs: Iterable[AnyJob], forecast: bool = False) -> list[AnyJob]:
        """Tells the jobs why they wait, and returns them."""
        jobs = list(jobs)
        unfinished = [job.id for job in jobs if not job.status.finished]
        outlooks = dict(zip(unfinished, self.outlooks(unfinished, forecast), strict=True))
        for job in jobs:
            job.outlook = outlooks.get(job.id, Outlook())
        return jobs

    def job_ids(self, statuses: Iterable[Status], accounts: Iterable[str]) -> Iterator[str]:
        """Newest first."""
        return self._find(JobFilter(tuple(statuses)), list(accounts), None, _PAGE)

    def matching_ids(self, wanted: JobFilter, before: int | None = None, page: int = _PAGE) -> Iterator[str]:
        """Newest first, below the sequence number `before`. A few may prove not to match once they are read."""
        return self._find(wanted, self._connection.members("accounts"), before, page)

    def matching_jobs(self, wanted: JobFilter, before: int | None = None, page: int = _PAGE) -> Iterator[JobRecord]:
        return filter(wanted.matches, self.each_job(self.matching_ids(wanted, before, page), page))

    def each_job(self, ids: Iterable[str], page: int = _PAGE) -> Iterator[JobRecord]:
        return self.each(JobRecord, ids, page)

    def each[Fields](self, kind: type[Fields], ids: Iterable[str], page: int = _PAGE) -> Iterator[Fields]:
        """Those of the jobs that exist, with the fields that `kind` has."""
        for chunk in batched(ids, page, strict=False):
            yield from filter(None, self._connection.records(kind, "job", chunk))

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
        found = (self._connection.run("client/batch_progress", id=each) for each in ids)
        return [decode(BatchRecord, batch) for batch in found if batch]

    def batch_ids(self, before: int | None = None) -> Iterator[str]:
        self._connection.make_ready()
        top = "+inf" if before is None else f"({before}"
        while True:
            with self._connection.redis() as client:
                found = client.zrevrangebyscore(f"{self._prefix}batches", top, 0, 0, _PAGE, True, int)
            yield from (batch_id for batch_id, _ in found)
            if len(found) < _PAGE:
                return
            top = f"({found[-1][1]}"

    def batch_rows[AnyJob: JobView](
        self,
        batch: BatchRecord,
        view: Callable[[JobRecord, bool], AnyJob],
        span: tuple[int, int | None] = (0, None),
        only_missing: bool = False,
    ) -> Iterator[Row[AnyJob]]:
        """In the order of submission. `view` is told whether the job had ended before the batch repeated it."""
        wanted = self._entries(batch.id)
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
        parts, tail = self._parts(batch_id)
        with self._connection.redis() as client:
            chunks = batched((f"{self._prefix}part:{part}:{which}" for part in parts), CHUNK, strict=False)
            ids = {job_id for keys in chunks for job_id in client.sunion(keys)}
        statuses = UNFINISHED if which == "open" else (Status.FAILED, Status.CANCELLED)
        last = self.each_job(entry.lstrip("=") for entry in tail if entry[0] != "{")
        return sorted(ids | {job.id for job in last if job.status in statuses})

    def batch_cancelled(self, batch: BatchRecord) -> int:
        """How many of its missing jobs were cancelled."""
        cancelled, (parts, _) = f"{self._prefix}account:{batch.account}:jobs:cancelled", self._parts(batch.id)
        with self._connection.redis() as client, client.pipeline(transaction=False) as reads:
            for part in parts:
                reads.zintercard(2, [f"{self._prefix}part:{part}:missing", cancelled])
            return sum(reads.execute())

    def refusals(
        self, batch_ids: Iterable[str], tenant_id: str | None = None
    ) -> Iterator[tuple[BatchRecord, Row[Any]]]:
        """The refused sources of those batches. A part that several of them share is read only for the first."""
        read: set[str] = set()
        for ids in batched(batch_ids, _PAGE, strict=False):
            for batch in filter(None, self._connection.records(dict, "batch", ids)):
                is_wanted = batch["refused"] and tenant_id in (None, batch.get("tenant_id"))
                entries = self._entries(batch["id"], read) if is_wanted else ()
                if refused := [decode(RefusedSource, json.loads(entry)) for entry in entries if entry[0] == "{"]:
                    yield from product(self.batches([batch["id"]]), map(refused_row, refused))

    def batch_ended(self, batch_id: str, start: int) -> list[str]:
        with self._connection.redis() as client:
            return list(client.lrange(f"{self._prefix}batch:{batch_id}:ended", start, -1))

    def status(self, history: bool = False) -> dict[str, AccountStatus]:
        """By the account's id."""
        overviews = (read_overview(self._connection, each, self.outlooks, history) for each in self.accounts())
        return {overview.record.id: AccountStatus(overview) for overview in overviews}

    def stores(self) -> list[StoreReport]:
        """What the live workers say of theirs."""
        now = self._connection.make_ready()
        with self._connection.redis() as client:
            stored = json.loads(client.get(f"{self._prefix}stores") or "{}")
        live = (decode(StoreRecord, store) for store in stored.values() if store["ends"] > now)
        return sorted(live, key=lambda store: (store.host, store.location))

    def counters(self) -> dict[str, int]:
        with self._connection.redis() as client:
            return {name: int(value) for name, value in client.hgetall(f"{self._prefix}metrics").items()}

    def epoch(self) -> str | None:
        """It stays the same for as long as Redis has lost no write."""
        epoch: str | None = self._connection.run("client/ready").get("epoch")
        return epoch

    def now(self) -> int:
        with self._connection.redis() as client:
            seconds, microseconds = client.time()
        return int(seconds * 1000 + microseconds // 1000)

    def _find(self, wanted: JobFilter, accounts: list[str], before: int | None, page: int) -> Iterator[str]:
        self._connection.make_ready()
        with self._connection.redis() as client:
            span = range(1, before or int(client.get(f"{self._prefix}sequence") or 0) + 1)
        for batch in self.batches([wanted.batch]) if wanted.batch else ():
            span = range(batch.seq + 1, min(span.stop, batch.last_seq + 1))
        return Listing(self._connection, wanted, accounts).ids(span, page)

    def _parts(self, batch_id: str) -> tuple[list[str], list[str]]:
        """The ids of a batch's parts, and its entries that make no part yet. lua/lib/parts.lua describes them."""
        self._connection.make_ready()
        stored = self._connection.records(dict, "batch", [batch_id])[0] or {}
        return re.findall(".{16}", stored.get("parts", "")), stored.get("tail", [])

    def _entries(self, batch_id: str, read: set[str] | None = None) -> Iterator[str]:
        """The parts in `read` are left out, and the others are added to it."""
        parts, tail = self._parts(batch_id)
        if read is not None:
            parts = [part for part in parts if part not in read]
            read.update(parts)
        for ids in batched(parts, _PARTS_PER_PAGE, strict=False):
            yield from (
                entry for part in self._connection.records(dict, "part", ids) if part for entry in part["entries"]
            )
        yield from tail
