"""What the ledger knows of the workers' stores, and what they ask of it when they tidy up."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice

from docferry.conversion import Conversion
from docferry.ledger.connection import Connection
from docferry.model.job import JobRecord
from docferry.model.store import StoreReport

_PER_CALL = 500


class Stores:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = connection.prefix

    def report(self, store_id: str, report: StoreReport, accounts: Sequence[str]) -> int:
        """Returns a count that rises whenever a store is worth measuring again."""
        store = asdict(report) | {"accounts": list(accounts)}
        return int(self._connection.run("scheduler/report_store", id=store_id, store=store))

    def ledger_id(self) -> str:
        """Tells this ledger's uploads from those of another that shares the store."""
        fresh = os.urandom(4).hex()
        with self._connection.redis() as client:
            return str(client.set(f"{self._prefix}id", fresh, nx=True, get=True) or fresh)

    def discarded(self, names: Sequence[str]) -> set[str]:
        """Those of the results that were dropped or erased: ACCOUNT/CONVERSION/, then REMOTE_ID or generation-N."""
        found: set[str] = set()
        with self._connection.redis() as client:
            for start in range(0, len(names), _PER_CALL):
                chunk = names[start : start + _PER_CALL]
                times = client.zmscore(f"{self._prefix}discarded", chunk)
                found.update(name for name, time in zip(chunk, times, strict=True) if time)
        return found

    def conversion(self, account_id: str, conversion_id: str) -> Conversion | None:
        return self._connection.records(Conversion, f"account:{account_id}:conversion", [conversion_id])[0]

    def sources_in_use(self) -> set[str]:
        """The file names of the uploads that jobs hold. Unlike the indexes, a scan misses no job that is changing."""
        with self._connection.redis() as client:
            ids = (key.rpartition(":")[2] for key in client.scan_iter(f"{self._prefix}job:*", _PER_CALL))
            names: set[str] = set()
            while chunk := list(islice(ids, _PER_CALL)):
                jobs = self._connection.records(JobRecord, "job", chunk)
                names.update(job.source.rpartition("/")[2] for job in jobs if job and job.stored)
        return names
