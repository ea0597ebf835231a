"""Erases records, and keeps the list of the files that must follow them."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

import redis

from docferry.errors import LedgerUnavailable
from docferry.ledger.connection import Connection, decode
from docferry.ledger.jobs import CHUNK
from docferry.model.erasure import ErasedFiles, Erasure

_JOB_ID = re.compile(r"\b[0-9a-f]{16}\b")


class Erasures:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def erase(self, ids: Sequence[str] = (), tenant_id: str | None = None) -> Erasure:
        erasure, folders = Erasure(), set[str]()
        for part in self._parts(ids, tenant_id):
            erasure.jobs += part["jobs"]
            erasure.running += part["running"]
            folders.update(part["folders"])
        erasure.folders = sorted(folders)
        return erasure

    def files(self, start: int = 0) -> list[ErasedFiles]:
        """One page of them."""
        return [decode(ErasedFiles, each) for each in self._connection.run("client/erased_files", start=start)]

    def recall_messages(self, erased: Sequence[ErasedFiles]) -> None:
        """A step's message shows the file's name, and waits for as long as no worker runs."""
        sent, prefix = [files for files in erased if files.queue is not None], self._connection.prefix
        ids, queues = {files.job for files in sent}, {files.queue for files in sent}
        with self._connection.redis() as client:
            for account in {files.account for files in sent}:
                queues.update(client.hkeys(f"{prefix}account:{account}:passed"))
            for key in (f"{prefix}broker:{queue}" for queue in queues):
                # Messages are added at the start of a queue and taken from its end, so none slips past this.
                start = 0
                while messages := client.lrange(key, start, start + CHUNK - 1):
                    named = (each for each in messages if not ids.isdisjoint(_JOB_ID.findall(each)))
                    start += len(messages) - sum(client.lrem(key, 1, message) for message in named)

    def done(self, deleted: Sequence[ErasedFiles]) -> None:
        with self._connection.redis() as client:
            for entries in batched((files.entry for files in deleted), CHUNK, strict=False):
                client.zrem(f"{self._connection.prefix}erasures", *entries)

    def unknown(self, job_ids: Sequence[str]) -> set[str]:
        """Those that have been erased, or have expired."""
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipeline:
            for job_id in job_ids:
                pipeline.exists(f"{self._connection.prefix}job:{job_id}")
            return {job_id for job_id, exists in zip(job_ids, pipeline.execute(), strict=True) if not exists}

    def rewrite_log(self) -> None:
        """Redis's log on disk holds what was erased until it is rewritten."""
        with self._connection.redis() as client:
            # A rewrite that is under way may have begun before the erasure. One that begins after it serves as well.
            _after_rewrite(client)
            with suppress(redis.ResponseError):
                client.bgrewriteaof()
            if _after_rewrite(client) != "ok":
                raise LedgerUnavailable("Redis couldn't rewrite its log, which still holds what was erased.")

    def _parts(self, ids: Sequence[str], tenant_id: str | None) -> Iterator[dict[str, Any]]:
        for start in range(0, len(ids), CHUNK):
            yield self._connection.run("client/erase", jobs=ids[start : start + CHUNK])
        more = tenant_id is not None
        while more:
            part = self._connection.run("client/erase", tenant_id=tenant_id)
            more = part["more"]
            yield part


def _after_rewrite(client: Any) -> str:
    """Waits until no rewrite runs, and says how the last one ended."""
    while (info := client.info("persistence"))["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
        time.sleep(0.05)
    return str(info["aof_last_bgrewrite_status"])
