"""Erases records, and keeps the list of the files that must follow them."""

from collections.abc import Iterator, Sequence
from typing import Any

from docferry.ledger.connection import Connection, decode
from docferry.ledger.jobs import CHUNK
from docferry.model.erasure import ErasedFiles, Erasure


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

    def done(self, deleted: Sequence[ErasedFiles]) -> None:
        if deleted:
            with self._connection.redis() as client:
                client.zrem(f"{self._connection.prefix}erasures", *(files.entry for files in deleted))

    def _parts(self, ids: Sequence[str], tenant_id: str | None) -> Iterator[dict[str, Any]]:
        for start in range(0, len(ids), CHUNK):
            yield self._connection.run("client/erase", jobs=ids[start : start + CHUNK])
        more = tenant_id is not None
        while more:
            part = self._connection.run("client/erase", tenant_id=tenant_id)
            more = part["more"]
            yield part
