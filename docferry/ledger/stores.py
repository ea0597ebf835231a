"""What the ledger knows of the workers' stores, and what they ask of it when they tidy up."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import batched, islice
from socket import gethostname

from docferry.conversion import KeptResult, Use
from docferry.ledger.connection import Connection
from docferry.ledger.jobs import CHUNK
from docferry.model.job import JobRecord
from docferry.model.store import StoreReport
from docferry.model.text import digest

STORE_ID_LENGTH = 8
_PER_CALL = 500


def fresh_id(connection: Connection) -> str:
    """A store knows a ledger by the start of its id, which comes out the same here after Redis has been wiped."""
    place = (gethostname(), str(connection.address), str(connection.address.db), connection.prefix)
    return digest(*place, length=STORE_ID_LENGTH) + os.urandom(4).hex()


class Stores:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = connection.prefix

    def report(self, store_id: str, report: StoreReport, accounts: Sequence[str]) -> int:
        """Returns a count that rises whenever a store is worth measuring again."""
        store = asdict(report) | {"accounts": list(accounts)}
        return int(self._connection.run("scheduler/report_store", id=store_id, store=store))

    def ledger_id(self, keep: bool = True) -> str:
        """Tells this ledger's files from those of another that shares the store. A dry run doesn't `keep` a new one."""
        key, fresh = f"{self._prefix}id", fresh_id(self._connection)
        with self._connection.redis() as client:
            known = client.get(key) or (keep and client.set(key, fresh, nx=True, get=True))
        return str(known or fresh)[:STORE_ID_LENGTH]

    def uses(self, results: Sequence[KeptResult]) -> Iterator[Use]:
        for chunk in batched(results, CHUNK, strict=False):
            yield from self._connection.run("scheduler/result_uses", results=list(map(asdict, chunk)))

    def sources_in_use(self) -> set[str]:
        """The file names of the uploads that jobs hold. Unlike the indexes, a scan misses no job that is changing."""
        with self._connection.redis() as client:
            ids = (key.rpartition(":")[2] for key in client.scan_iter(f"{self._prefix}job:*", _PER_CALL))
            names: set[str] = set()
            while chunk := list(islice(ids, _PER_CALL)):
                jobs = self._connection.records(JobRecord, "job", chunk)
                names.update(job.source.rpartition("/")[2] for job in jobs if job and job.stored)
        return names
