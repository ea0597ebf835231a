"""Finds jobs through the indexes, newest first, at a cost that follows the answer and not the size of the ledger."""

import hashlib
import heapq
import json
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from docferry.ledger.canvas import Canvas
from docferry.ledger.connection import Connection
from docferry.model.filters import JobFilter
from docferry.model.job import Status

_PAGE = 500
# The names of some indexes, in one of which a job must be. Each scores its jobs by their sequence numbers.
type _Condition = Sequence[str]


class Listing:
    """It walks the shortest index, and looks each job up in the others."""

    def __init__(self, connection: Connection, wanted: JobFilter, accounts: Sequence[str]) -> None:
        self._connection, self._prefix, self._wanted = connection, connection.prefix, wanted
        self._conditions: list[_Condition] = [[f"tenant:{wanted.tenant_id}:jobs"]] if wanted.tenant_id else []
        for name, value in wanted.metadata.items():
            digest = hashlib.sha1(f"{name}={value}".encode(), usedforsecurity=False).hexdigest()
            self._conditions.append([f"metadata:{digest[:24]}"])
        if wanted.warning is not None:
            self._conditions.append([f"account:{account}:warning:{wanted.warning}" for account in accounts])
        if len(wanted.statuses) < len(Status) or not self._conditions:
            pairs = product(accounts, wanted.statuses)
            self._conditions.append([f"account:{account}:jobs:{status}" for account, status in pairs])

    def ids(self, span: range, page: int) -> Iterator[str]:
        """Of the jobs whose sequence numbers are in the span."""
        if self._wanted.task_id is not None:
            jobs = self._connection.records(dict, "job", [Canvas(self._connection).get(self._wanted.task_id).job or ""])
            yield from (job["id"] for job in jobs if job and job["seq"] in span)
            return
        if (until := self._wanted.until) is not None:
            span = range(span.start, self._first_since(until, span))
        if (since := self._wanted.since) is not None:
            span = range(self._first_since(since, span), span.stop)
        walked = self._shortest(span)
        others = [condition for condition in self._conditions if condition is not walked]
        for found in self._pages(walked, span, _PAGE if others else page):
            for condition in others:
                scores = self._each(condition, "zmscore", found) if found else []
                found = [job_id for job_id, *listed in zip(found, *scores, strict=True) if any(listed)]
            yield from found

    def _pages(self, condition: _Condition, span: range, page: int) -> Iterator[list[str]]:
        top = span.stop - 1
        while True:
            pages = self._each(condition, "zrevrangebyscore", top, span.start, 0, page, True, int)
            # The statuses are read in their order, so a job that moves on meanwhile may be seen twice.
            newest = heapq.nlargest(page, {(seq, job_id) for each in pages for job_id, seq in each})
            yield [job_id for _, job_id in newest]
            if len(newest) < page:
                return
            top = newest[-1][0] - 1

    def _shortest(self, span: range) -> _Condition:
        if len(self._conditions) == 1:
            return self._conditions[0]
        return min(self._conditions, key=lambda each: sum(self._each(each, "zcount", span.start, span.stop - 1)))

    def _first_since(self, time: int, span: range) -> int:
        """The number of the first job that was created at that time or later. Numbers rise with time."""
        first = min((self._first_in(index, time) for index in self._shortest(span)), default=span.stop)
        return max(span.start, min(first, span.stop))

    def _first_in(self, index: str, time: int) -> int:
        def job_at(rank: int) -> dict[str, int]:
            """Past the end, or if the job has just been dropped, this is a job that is yet to come."""
            ids = client.zrange(self._prefix + index, rank, rank)
            text = ids and client.get(f"{self._prefix}job:{ids[0]}")
            return json.loads(text) if text else {"created": time, "seq": sys.maxsize}

        with self._connection.redis() as client:
            ranks = range(client.zcard(self._prefix + index))
            return job_at(bisect_left(ranks, time, key=lambda rank: job_at(rank)["created"]))["seq"]

    def _each(self, condition: _Condition, command: str, *arguments: Any) -> list[Any]:
        with self._connection.redis() as client, client.pipeline(transaction=False) as reads:
            for index in condition:
                getattr(reads, command)(self._prefix + index, *arguments)
            return list(reads.execute())
