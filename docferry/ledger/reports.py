"""Reading the ledger. Nothing here changes it."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from docferry.ledger.connection import Connection
from docferry.model.job import JobRecord, Status

_PAGE = 500


def budget_report(budget: dict[str, Any]) -> dict[str, Any]:
    known = {name: budget[name] for name in ("name", "pages", "held", "spent")}
    return known | {"left": budget["pages"] - budget["held"] - budget["spent"]}


class Reports:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = connection.prefix

    def jobs(self, ids: Sequence[str]) -> list[JobRecord | None]:
        stored = self._connection.records("job", list(ids))
        return [JobRecord.from_stored(each) if each else None for each in stored]

    def job_ids(
        self, statuses: Iterable[Status], accounts: Iterable[str], before: int | None = None, page: int = _PAGE
    ) -> Iterator[str]:
        """Newest first, starting below the sequence number `before`."""
        keys = [f"account:{account}:jobs:{status}" for account in accounts for status in statuses]
        merged = heapq.merge(*(self._descending(key, before, page) for key in keys), reverse=True)
        last = None
        for seq, job_id in merged:
            # A job that changes status during the listing can be in two lists.
            if seq != last:
                yield job_id
            last = seq

    def each_job(self, ids: Iterable[str], page: int = _PAGE) -> Iterator[JobRecord]:
        remaining = iter(ids)
        while chunk := list(islice(remaining, page)):
            yield from filter(None, self.jobs(chunk))

    def search(self, ids: Sequence[str], text: str) -> list[JobRecord]:
        """Those of the jobs whose id, remote id, batch, key or source holds the text, in any case."""
        wanted, fields = text.casefold(), ("id", "remote_id", "batch", "key", "name", "source")
        return [
            JobRecord.from_stored(job)
            for job in self._connection.records("job", list(ids))
            if job and any(wanted in job.get(field, "").casefold() for field in fields)
        ]

    def accounts(self) -> list[dict[str, Any]]:
        return [account for account in self._connection.records("account", self._members("accounts")) if account]

    def payments(self) -> Iterator[dict[str, Any]]:
        """One for each launch that the service accepted, oldest first."""
        self._connection.migrate()
        start = 0
        while True:
            with self._connection.redis() as client:
                numbers = client.zrange(f"{self._prefix}payments", start, start + _PAGE - 1)
            if not numbers:
                return
            start += len(numbers)
            yield from filter(None, self._connection.records("payment", numbers))

    def batches(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        return list(self._connection.run("batch_progress", ids=list(ids)))

    def batch_ids(self, before: int | None = None) -> Iterator[str]:
        return (batch_id for _, batch_id in self._descending("batches", before, _PAGE))

    def batch_entries(self, batch_id: str) -> Iterator[tuple[JobRecord, bool] | dict[str, Any]]:
        """In the order of submission: a job and whether it was a repeat, or a refusal."""
        start = 0
        while entries := self._range(f"batch:{batch_id}:entries", start, start + _PAGE - 1):
            start += len(entries)
            jobs = iter(self.jobs([entry.lstrip("=") for entry in entries if entry[0] != "{"]))
            for entry in entries:
                if entry[0] == "{":
                    yield json.loads(entry)
                elif job := next(jobs):
                    yield job, entry[0] == "="

    def batch_members(self, batch_id: str, part: str) -> list[str]:
        """`part` is open or missing."""
        return self._members(f"batch:{batch_id}:{part}")

    def batch_ended(self, batch_id: str, start: int) -> list[str]:
        return self._range(f"batch:{batch_id}:ended", start, -1)

    def budgets(self) -> list[dict[str, Any]]:
        stored = self._connection.records("budget", self._members("budgets"))
        return [budget_report(budget) for budget in stored if budget]

    def overview(self, history: bool = False) -> dict[str, Any]:
        return dict(self._connection.run("overview", history=history))

    def counters(self) -> dict[str, int]:
        with self._connection.redis() as client:
            return {name: int(value) for name, value in client.hgetall(f"{self._prefix}metrics").items()}

    def now(self) -> int:
        with self._connection.redis() as client:
            seconds, microseconds = client.time()
        return int(seconds * 1000 + microseconds // 1000)

    def _members(self, key: str) -> list[str]:
        with self._connection.redis() as client:
            return sorted(client.smembers(self._prefix + key))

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
