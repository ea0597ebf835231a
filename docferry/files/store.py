"""The store's copy of each paid result, as the service sent it. It describes itself, and so outlives Redis.

kept/ACCOUNT/CONVERSION/GENERATION-PAID_AT-REMOTE_ID               the result
kept/ACCOUNT/CONVERSION/used-LEDGER-GENERATION-PAID_AT-REMOTE_ID   empty, and written anew each time that ledger uses it

Ledgers may share a store. Each gives up only its own claim, and a result goes with the last.
"""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from socket import gethostname
from typing import Self
from urllib.parse import quote, unquote

from docferry import progress
from docferry.conversion import Conversion, KeptResult, Proof, Use
from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.results.receipts import BOOKKEEPING
from docferry.files.results.workspaces import DOWNLOAD, Workspaces
from docferry.model.job import JobRecord
from docferry.model.store import StoreReport
from docferry.model.text import digest, size
from docferry.settings import Settings

FOLDERS = ("kept", "sources", "work")
# The output folder of the jobs that name none.
RESULTS = "results"
# With less room than this, the next result may well not fit.
LEAST_FREE = 100 * 10**6

_NAME = re.compile(r"(?:used-(\w+)-)?(\d+)-(\d+)-(.+)")

type UsesOf = Callable[[Sequence[KeptResult]], Iterable[Use]]


class StoreUnavailable(StorageUnavailable):
    """As opposed to a destination."""


def _name(kept: KeptResult) -> str:
    return f"{kept.proof.generation}-{kept.proof.paid_at or 0}-{quote(kept.proof.remote_id, safe='')}"


class Store:
    def __init__(self, settings: Settings) -> None:
        self.location = settings.store_location
        self.limit = int(settings.keep_gb * 10**9)
        #: Hosts that share a store have different ids for it. That does no harm, since each looks in its own first.
        self.id = digest(gethostname(), self.location, length=8)
        self._is_local = locations.is_local(self.location)
        self.workspaces = Workspaces(Path(self.location, "work") if self._is_local else Path(tempfile.gettempdir()))

    @classmethod
    def at_hand(cls, settings: Settings) -> Self | None:
        """For a submitter, who shouldn't wait for an object store or need any. Workers look there before they pay."""
        location = settings.store_location
        return cls(settings) if locations.is_local(location) and os.access(f"{location}/kept", os.R_OK) else None

    @contextmanager
    def receiving(self, job: JobRecord) -> Iterator[Path]:
        """A file to download to. It is removed unless it is kept."""
        with self._reaching():
            if self._is_local:
                locations.make_folder(self.location)
            with self.workspaces.open(job.id, job.fence) as own:
                yield own / DOWNLOAD

    def keep(self, download: Path, job: JobRecord, conversion: Conversion) -> KeptResult:
        proof = Proof(conversion.generation, str(conversion.remote_id), conversion.paid_at)
        kept = KeptResult(job.account, job.conversion, proof)
        path = self.location_of(kept)
        with self._reaching():
            if self._is_local:
                locations.sync(download)
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                download.rename(path)
                locations.sync(*Path(path).parents[:4])
            else:
                locations.put_file(download, path)
        return kept

    def location_of(self, kept: KeptResult, prefix: str = "") -> str:
        return locations.join(self.location, "kept", kept.account, kept.conversion, prefix + _name(kept))

    def copy(self, kept: KeptResult, path: Path) -> None:
        with self._reaching(), locations.open_read(self.location_of(kept)) as result, path.open("wb") as copy:
            progress.copy(result, copy)

    def claim(self, kept: KeptResult, ledger_id: str) -> None:
        # A store that takes no writes can still deliver, and tidying makes up for the mark.
        with suppress(StorageUnavailable), self._reaching():
            filesystem, path = locations.resolve(self.location_of(kept, f"used-{ledger_id}-"))
            filesystem.pipe_file(path, b"")

    def release(self, kept: KeptResult, ledger_id: str) -> None:
        """Deletes the result, unless another ledger has a claim to it."""
        if kept.users.keys() - {ledger_id}:
            locations.delete_file(self.location_of(kept, f"used-{ledger_id}-"))
        else:
            self.delete(kept, ledger_id)

    def delete(self, kept: KeptResult, ledger_id: str) -> None:
        # Older releases left a mark that names no ledger.
        for prefix in ("", "delivered-", *(f"used-{user}-" for user in {*kept.users, ledger_id})):
            locations.delete_file(self.location_of(kept, prefix))
        if self._is_local:
            with suppress(OSError):
                os.rmdir(os.path.dirname(self.location_of(kept)))

    def tidy(self, ledger_id: str, uses_of: UsesOf) -> StoreReport:
        """Gives up discarded results, and then spare ones, least recently used first, down to the limit."""
        results, delivered = self.results(), self._delivered_sizes()
        staying, spare = list[tuple[KeptResult, Use]](), list[tuple[KeptResult, Use]]()
        excess = sum(delivered) - self.limit
        for kept, use in zip(results, uses_of(results), strict=True):
            if use in ("awaited", "only_copy") and ledger_id not in kept.users:
                self.claim(kept, ledger_id)
            elif kept.users and ledger_id not in kept.users:
                staying.append((kept, use))
                continue
            if use == "discarded":
                self.release(kept, ledger_id)
            else:
                excess += kept.size
                (spare if use == "spare" else staying).append((kept, use))
        spare.sort(key=lambda each: each[0].users.get(ledger_id, 0), reverse=True)
        while spare and excess > 0:
            self.release(kept := spare.pop()[0], ledger_id)
            excess -= kept.size
        return self._report(staying + spare, delivered)

    def report(self, uses_of: UsesOf | None = None) -> StoreReport:
        """Changes nothing, and makes no store where there is none yet."""
        try:
            results = self.results()
            uses: Iterable[Use] = uses_of(results) if uses_of else repeat("spare")
            return self._report(list(zip(results, uses, strict=False)), self._delivered_sizes())
        except StorageUnavailable as error:
            return self.out_of_order(error)

    def out_of_order(self, error: StorageUnavailable) -> StoreReport:
        return StoreReport(gethostname(), self.location, self.limit, trouble=error.message)

    def _report(self, results: list[tuple[KeptResult, Use]], delivered: list[int]) -> StoreReport:
        with self._reaching():
            free = self._free_room() if self._is_local else None
        sizes = [*delivered, *(kept.size for kept, _ in results)]
        awaited = sum(kept.size for kept, use in results if use == "awaited")
        trouble = None
        if free is not None and free < LEAST_FREE:
            trouble = f"The store's disk on {gethostname()} has only {size(free)} free."
        elif awaited > self.limit:
            trouble = f"Undelivered results take {size(awaited)}, and DOCFERRY_KEEP_GB allows {size(self.limit)}."
        return StoreReport(gethostname(), self.location, self.limit, len(sizes), sum(sizes), awaited, free, trouble)

    def _delivered_sizes(self) -> list[int]:
        """Of the results of jobs without an output folder."""
        with self._reaching():
            files = locations.list_files(locations.join(self.location, RESULTS))
        return [details["size"] for name, details in files.items() if f"/{BOOKKEEPING}" not in f"/{name}"]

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
        location = locations.join(self.location, "kept", *folder)
        with self._reaching():
            # Most submits find nothing, and needn't load fsspec for that.
            files = {} if self._is_local and not os.path.exists(location) else locations.list_files(location)
        found, users = [], defaultdict[tuple[str, ...], dict[str, float]](dict)
        for path, details in files.items():
            *parents, name = (*folder, *path.split("/"))
            if len(parents) == 2 and (match := _NAME.fullmatch(name)):
                user, generation, paid_at, remote_id = match.groups()
                own_users = users[*parents, generation, paid_at, remote_id]
                if user:
                    own_users[user] = locations.modified_at(details)
                else:
                    proof = Proof(int(generation), unquote(remote_id), int(paid_at) or None)
                    found.append(KeptResult(parents[0], parents[1], proof, details["size"], own_users))
        return found

    def _reaching(self) -> AbstractContextManager[None]:
        return locations.reaching(self.location, StoreUnavailable)
