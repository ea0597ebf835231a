"""One job's destination, as a worker sees it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from docferry import storage
from docferry.conversion import Conversion
from docferry.errors import DocferryError
from docferry.job import ErrorShape, JobRecord
from docferry.results import archive, copies
from docferry.results.archive import UnreadableResult, UnsafeResult
from docferry.results.folder import OutputFolder, Receipt, marker_name, receipt_name

UNREADABLE_DOWNLOADS_TO_FAIL = 3


@dataclass(frozen=True, slots=True)
class Delivery:
    output: str
    stamp: str
    warnings: Sequence[ErrorShape]


class Destination:
    def __init__(self, job: JobRecord, conversion: Conversion, service: str) -> None:
        self._job = job
        self._folder = OutputFolder(job.out)
        self._receipt = Receipt(
            service, job.sha256, job.parameters.identity(), conversion.remote_id, conversion.generation
        )
        self.location = storage.join(job.out, job.target)

    def has_result(self) -> bool:
        self._require_marker()
        return self._state(self._job.target) == "there"

    def needs_result(self) -> bool:
        """False if the result is already there. Raises if one that was paid for now could not be delivered."""
        self._require_marker()
        finding = self._folder.look(self._job.target, self._job.is_folder, self._receipt)
        if finding.conflict and not self._job.overwrite:
            raise finding.conflict
        if finding.state == "there":
            return False
        with storage.reaching(self._job.out):
            self._folder.place.probe(self._job.target, self._job.size)
        return True

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """A file to download to. Whatever isn't delivered from it is removed."""
        with storage.reaching(self._job.out), self._folder.place.workspace(self._job.id, self._job.fence) as folder:
            yield folder / "download"

    def deliver(self, download: Path, confirm_lease: Callable[[], None]) -> Delivery:
        job = self._job
        result = download.with_name("unpacked") if job.is_folder else download
        try:
            archive.check(download, job.parameters.to, unpack_to=result if job.is_folder else None)
        except (UnreadableResult, UnsafeResult) as error:
            if error.retryable and not self._hopeless(download, error):
                raise
            confirm_lease()
            raise self._keep_aside(download, error) from None
        confirm_lease()
        name, warnings = self._free_name()
        if self._state(name) != "there":
            replace = job.overwrite or name != job.target
            self._folder.place.publish(result, name, self._receipt.encode(name), receipt_name(name), replace)
        output = storage.join(job.out, name)
        return Delivery(output, copies.stamp(output), warnings)

    def _free_name(self) -> tuple[str, Sequence[ErrorShape]]:
        job = self._job
        state = self._state(job.target)
        # What remains of a folder on a disk may hold the user's own files. On an object store it is a cut delivery.
        remains = state == "gone" and storage.is_local(job.out) and self._has_remains()
        if job.overwrite or (state != "conflict" and not remains):
            return job.target, ()
        name = self._beside("" if job.is_folder else PurePosixPath(job.target).suffix)
        message = f"{self.location} was taken meanwhile, so the result is at {storage.join(job.out, name)}."
        return name, [DocferryError(message, code="output_renamed").to_dict()]

    def _has_remains(self) -> bool:
        target = Path(self.location)
        if target.is_dir() and not any(target.iterdir()):
            target.rmdir()
        return target.exists()

    def _beside(self, suffix: str) -> str:
        stem = self._job.target if self._job.is_folder else str(PurePosixPath(self._job.target).with_suffix(""))
        return f"{stem}-{self._job.id[:8]}{suffix}"

    def _hopeless(self, download: Path, error: DocferryError) -> bool:
        earlier = self._job.troubles_alike if (self._job.trouble or {}).get("code") == error.code else 0
        return earlier + 1 >= UNREADABLE_DOWNLOADS_TO_FAIL and archive.comes_from_the_service(download)

    def _keep_aside(self, download: Path, error: DocferryError) -> DocferryError:
        shutil.rmtree(download.with_name("unpacked"), ignore_errors=True)
        name = self._beside(".rejected.pdf" if self._job.parameters.to == "pdf" else ".rejected.zip")
        self._folder.place.publish(download, name, self._receipt.encode(name), receipt_name(name), replace=True)
        kept = storage.join(self._job.out, name)
        return DocferryError(f"{error.message} It is kept as it came, at {kept}.", code=error.code, retryable=False)

    def _state(self, name: str) -> str:
        return self._folder.look(name, self._job.is_folder, self._receipt).state

    def _require_marker(self) -> None:
        with storage.reaching(self._job.out):
            if not self._folder.place.exists(marker_name(self._job.marker)):
                raise FileNotFoundError("it is gone, or isn't the folder that the submitter saw")
