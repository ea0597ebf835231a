"""One job's destination, as a worker sees it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from docferry import storage
from docferry.conversion import Conversion
from docferry.errors import DocferryError
from docferry.job import ErrorShape, JobRecord
from docferry.results import archive, copies
from docferry.results.archive import UnreadableResult, UnsafeResult
from docferry.results.folder import Finding, OutputFolder, Receipt, marker_name, receipt_name
from docferry.results.places import Mode, Parcel, files_in
from docferry.results.workspaces import DOWNLOAD

UNREADABLE_DOWNLOADS_TO_FAIL = 3


@dataclass(frozen=True, slots=True)
class Delivery:
    output: str
    # None unless every file there is known to be as the service made it.
    stamp: str | None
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
        # An attempt that was killed just after it delivered has left its workspace.
        with storage.reaching(self._job.out):
            self._folder.place.workspaces.tidy(self._job.id)
        return self._look(self._job.target).state == "there"

    def needs_result(self) -> bool:
        """False if the result is already there. Raises if one that was paid for now could not be delivered."""
        self._require_marker()
        finding = self._look(self._job.target)
        if finding.conflict and not self._job.overwrite:
            raise finding.conflict
        if finding.conflict and (refusal := self._folder.refusal_to_replace(self._job.target)):
            raise refusal
        if finding.state == "there":
            return False
        with storage.reaching(self._job.out):
            self._folder.place.probe(self._job.target, self._job.size)
        return True

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """A file to download to. Whatever isn't delivered from it is removed."""
        with storage.reaching(self._job.out), self._folder.place.workspaces.open(self._job.id, self._job.fence) as own:
            yield own / DOWNLOAD

    def deliver(self, download: Path, confirm_lease: Callable[[], None]) -> Delivery:
        job = self._job
        result = download.with_name("unpacked") if job.is_folder else download
        try:
            archive.check(download, job.parameters.to, unpack_to=result if job.is_folder else None)
        except (UnreadableResult, UnsafeResult) as error:
            if error.retryable and not self._hopeless(download, error):
                raise
            raise self._keep_aside(download, error, confirm_lease) from None
        self._require_marker()
        name, warnings = job.target, []
        mode = self._way_into(name, job.overwrite)
        if mode == "taken":
            name = self._beside("" if job.is_folder else PurePosixPath(job.target).suffix)
            mode = self._way_into(name, overwrite=True)
            message = f"{self.location} was taken meanwhile, so the result is at {storage.join(job.out, name)}."
            warnings.append(DocferryError(message, code="output_renamed").to_dict())
        if mode == "taken":
            raise FileExistsError(f"both {job.target} and {name} are taken")
        if mode != "there":
            self._publish(result, name, mode, confirm_lease)
        output = storage.join(job.out, name)
        return Delivery(output, copies.stamp(output) if mode in ("new", "replace") else None, warnings)

    def _way_into(self, name: str, overwrite: bool) -> Mode | Literal["there", "taken"]:
        finding = self._look(name)
        if finding.state == "there":
            return "there"
        if not finding.conflict and not self._folder.place.exists(name):
            return "new"
        # What remains of a folder may hold edits and the user's own files. Only the same task's files fit with it.
        if finding.receipt and (
            finding.receipt.remote_id == self._receipt.remote_id or not self._folder.place.files(name)
        ):
            return "mend"
        return "replace" if overwrite and not self._folder.refusal_to_replace(name) else "taken"

    def _publish(self, result: Path, name: str, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        receipt = replace(self._receipt, files=files_in(result) if result.is_dir() else ())
        self._folder.place.publish(Parcel(result, name, receipt.encode(name), receipt_name(name)), mode, confirm_lease)

    def _beside(self, suffix: str) -> str:
        stem = self._job.target if self._job.is_folder else str(PurePosixPath(self._job.target).with_suffix(""))
        return f"{stem}-{self._job.id[:8]}{suffix}"

    def _hopeless(self, download: Path, error: DocferryError) -> bool:
        earlier = self._job.troubles_alike if (self._job.trouble or {}).get("code") == error.code else 0
        return earlier + 1 >= UNREADABLE_DOWNLOADS_TO_FAIL and archive.comes_from_the_service(download)

    def _keep_aside(self, download: Path, error: DocferryError, confirm_lease: Callable[[], None]) -> DocferryError:
        shutil.rmtree(download.with_name("unpacked"), ignore_errors=True)
        name = self._beside(".rejected.pdf" if self._job.parameters.to == "pdf" else ".rejected.zip")
        self._publish(download, name, "replace", confirm_lease)
        kept = storage.join(self._job.out, name)
        return DocferryError(f"{error.message} It is kept as it came, at {kept}.", code=error.code, retryable=False)

    def _look(self, name: str) -> Finding:
        return self._folder.look(name, self._job.is_folder, self._receipt)

    def _require_marker(self) -> None:
        with storage.reaching(self._job.out):
            if not self._folder.place.exists(marker_name(self._job.marker)):
                raise FileNotFoundError("it is gone, or isn't the folder that the submitter saw")
