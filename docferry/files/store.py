"""The store's copy of each paid result, as the service sent it. It describes itself, and so outlives Redis.

kept/ACCOUNT/CONVERSION/GENERATION-PAID_AT-REMOTE_ID             the result
kept/ACCOUNT/CONVERSION/delivered-GENERATION-PAID_AT-REMOTE_ID   empty, and written anew at each delivery
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import gethostname
from urllib.parse import quote, unquote

from docferry.conversion import Conversion, Proof
from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.results.workspaces import DOWNLOAD, Workspaces
from docferry.model.job import JobRecord
from docferry.model.store import StoreReport
from docferry.model.text import digest, size
from docferry.settings import Settings

FOLDERS = ("kept", "sources", "work")
# With less room than this, the next result may well not fit.
LEAST_FREE = 100 * 10**6

_NAME = re.compile(r"(\d+)-(\d+)-(.+)")


class StoreUnavailable(StorageUnavailable):
    """As opposed to a destination."""


@dataclass(frozen=True, slots=True)
class KeptResult:
    account: str
    conversion: str
    proof: Proof
    size: int = 0
    # When a job last received it, as a Unix time.
    delivered_at: float | None = None

    @property
    def name(self) -> str:
        return f"{self.proof.generation}-{self.proof.paid_at or 0}-{quote(self.proof.remote_id, safe='')}"


class Store:
    def __init__(self, settings: Settings) -> None:
        self.location = settings.store_location
        self.limit = int(settings.keep_gb * 10**9)
        #: Hosts that share a store have different ids for it. That does no harm, since each looks in its own first.
        self.id = digest(gethostname(), self.location, length=8)
        self._is_local = locations.is_local(self.location)
        self.workspaces = Workspaces(Path(self.location, "work") if self._is_local else Path(tempfile.gettempdir()))

    def find(self, job: JobRecord) -> list[KeptResult]:
        """Of the job's conversion, the latest generation first."""
        found = self.results(job.account, job.conversion)
        return sorted(found, key=lambda kept: kept.proof.generation, reverse=True)

    @contextmanager
    def receiving(self, job: JobRecord) -> Iterator[Path]:
        """A file to download to. It is removed unless it is kept."""
        with self._reaching():
            if self._is_local:
                os.makedirs(self.location, exist_ok=True)
            with self.workspaces.open(job.id, job.fence) as own:
                yield own / DOWNLOAD

    def keep(self, download: Path, job: JobRecord, conversion: Conversion) -> KeptResult:
        proof = Proof(conversion.generation, str(conversion.remote_id), conversion.paid_at)
        kept = KeptResult(job.account, job.conversion, proof)
        filesystem, path = locations.resolve(self.location_of(kept))
        with self._reaching():
            if self._is_local:
                locations.sync(download)
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                download.rename(path)
                locations.sync(*Path(path).parents[:4])
            else:
                filesystem.put_file(str(download), path, chunksize=locations.BLOCK_BYTES)
        return kept

    def location_of(self, kept: KeptResult, prefix: str = "") -> str:
        return locations.join(self.location, "kept", kept.account, kept.conversion, prefix + kept.name)

    def mark_delivered(self, kept: KeptResult) -> None:
        # Without the mark the result only stays longer, and tidying makes up for it.
        with suppress(StorageUnavailable), self._reaching():
            filesystem, path = locations.resolve(self.location_of(kept, "delivered-"))
            filesystem.pipe_file(path, b"")

    def delete(self, kept: KeptResult) -> None:
        for prefix in ("", "delivered-"):
            locations.delete_file(self.location_of(kept, prefix))
        if self._is_local:
            with suppress(OSError):
                os.rmdir(os.path.dirname(self.location_of(kept)))

    def evict(self, results: list[KeptResult]) -> list[KeptResult]:
        """Deletes delivered results, least recently used first, down to the limit. Returns those that stay."""
        excess, staying = sum(kept.size for kept in results) - self.limit, []
        for kept in sorted(results, key=lambda kept: kept.delivered_at or 0):
            if excess > 0 and kept.delivered_at:
                self.delete(kept)
                excess -= kept.size
            else:
                staying.append(kept)
        return staying

    def report(self, results: list[KeptResult] | None = None) -> StoreReport:
        """Changes nothing, and makes no store where there is none yet."""
        try:
            results = self.results() if results is None else results
            with self._reaching():
                free = self._free_room() if self._is_local else None
        except StorageUnavailable as error:
            return StoreReport(gethostname(), self.location, self.limit, trouble=error.message)
        total = sum(kept.size for kept in results)
        undelivered = sum(kept.size for kept in results if not kept.delivered_at)
        trouble = None
        if free is not None and free < LEAST_FREE:
            trouble = f"The store's disk on {gethostname()} has only {size(free)} free."
        elif undelivered > self.limit:
            trouble = f"Undelivered results take {size(undelivered)}, and DOCFERRY_KEEP_GB allows {size(self.limit)}."
        return StoreReport(gethostname(), self.location, self.limit, len(results), total, undelivered, free, trouble)

    def _free_room(self) -> int | None:
        store = Path(self.location)
        nearest = next(folder for folder in (store, *store.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise PermissionError(f"{nearest} is no folder that can be written to")
        usage = shutil.disk_usage(nearest)
        # Some network filesystems report no sizes at all.
        return usage.free if usage.total else None

    def results(self, *folder: str) -> list[KeptResult]:
        """All of them, or those of an account and a conversion."""
        with self._reaching():
            files = locations.list_files(locations.join(self.location, "kept", *folder))
        found = []
        for path, details in files.items():
            *parents, name = (*folder, *path.split("/"))
            if len(parents) == 2 and (match := _NAME.fullmatch(name)):
                proof = Proof(int(match[1]), unquote(match[3]), int(match[2]) or None)
                mark = files.get(path.removesuffix(name) + f"delivered-{name}")
                delivered_at = locations.modified_at(mark) if mark else None
                found.append(KeptResult(parents[0], parents[1], proof, details["size"], delivered_at))
        return found

    def _reaching(self) -> AbstractContextManager[None]:
        return locations.reaching(self.location, StoreUnavailable)
