"""One job's destination, as a worker sees it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal

from docferry import progress
from docferry.errors import DocferryError
from docferry.files import locations, sources
from docferry.files.completeness import faults_of
from docferry.files.completeness.texts import UNREADABLE, read_result
from docferry.files.results import archive, fingerprints, originals
from docferry.files.results.folder import Finding, OutputFolder, marker_name
from docferry.files.results.places import Mode, Parcel, files_in
from docferry.files.results.receipts import LABEL, REHEARSED, REPLACED, Receipt, warnings_of
from docferry.files.results.workspaces import DOWNLOAD
from docferry.model.account import SANDBOX
from docferry.model.job import ErrorShape, JobRecord


@dataclass(frozen=True, slots=True)
class Delivery:
    output: str
    warnings: Sequence[ErrorShape] = ()
    already_there: bool = False


class Destination:
    def __init__(self, job: JobRecord, wanted: Receipt) -> None:
        """`wanted` names the task whose result is delivered."""
        self._job, self._receipt, self.folder = job, wanted, OutputFolder.of(job)
        self._aside = f"{REPLACED}/{datetime.fromtimestamp(job.asked / 1000, UTC):%Y-%m-%dT%H%M%S}-{job.id[:8]}"
        self.location = locations.join(job.out, job.target)

    def require_marker(self) -> None:
        """Raises unless this is the very folder that the submitter saw."""
        with locations.reaching(self._job.out):
            if not self.folder.place.exists(marker_name(self._job.marker)):
                raise FileNotFoundError("it is gone, or isn't the folder that the submitter saw")
            self.folder.books.index()

    def earlier_delivery(self) -> Delivery | None:
        """The result, if it is there already."""
        self.require_marker()
        with locations.reaching(self._job.out):
            # An attempt that was killed just after it delivered has left its workspace.
            self.folder.place.workspaces.tidy(self._job.id)
            if (finding := self._look(self._job.target)).state != "there":
                return None
            return Delivery(self.location, [*warnings_of(finding.receipt, self._job.id), *self._replaced()], True)

    def is_outdated(self, finding: Finding) -> bool:
        """Whether that is the result which the job is to buy again, or one from before that."""
        return bool(finding.receipt and finding.receipt.generation <= self._job.redo)

    def check_before_paying(self, finding: Finding) -> None:
        """Raises if the result could not be delivered now."""
        if finding.conflict and not self._job.overwrite:
            raise finding.conflict
        if finding.conflict and (refusal := self.folder.refusal_to_replace(self._job.target, self._receipt)):
            raise refusal
        if finding.state != "there":
            with locations.reaching(self._job.out):
                self.folder.place.probe(self._job.target, self._job.size)

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """A file to download to. Whatever isn't delivered from it is removed."""
        with (
            locations.reaching(self._job.out),
            self.folder.place.workspaces.open(self._job.id, self._job.fence) as own,
        ):
            yield own / DOWNLOAD

    def deliver_copy(self, location: str, confirm_lease: Callable[[], None]) -> Delivery:
        """Delivers a result that stays where it is."""
        with self.receiving() as download:
            if self._job.is_folder and locations.is_local(location):
                # It is only unpacked, which needs no copy.
                return self.deliver(download, confirm_lease, packed=Path(location))
            with locations.open_read(location) as result, download.open("wb") as copy:
                progress.copy(result, copy)
            return self.deliver(download, confirm_lease)

    def deliver(self, download: Path, confirm_lease: Callable[[], None], packed: Path | None = None) -> Delivery:
        job = self._job
        result = download.with_name("unpacked") if job.is_folder else download
        if fault := archive.lasting_fault(packed or download, job, unpack_to=result if job.is_folder else None):
            if packed:
                shutil.copyfile(packed, download)
            raise self._keep_rejected(download, fault, confirm_lease)
        faults = self._faults_of(packed or download)
        self.require_marker()
        name, warnings = job.target, warnings_of(replace(self._receipt, faults=faults), job.id)
        mode = self._way_into(name, job.overwrite)
        if mode == "taken":
            name = self._beside("" if job.is_folder else PurePosixPath(job.target).suffix)
            mode = self._way_into(name, overwrite=True)
            message = "$path was taken meanwhile, so the result is at $new_path."
            facts = {"path": self.location, "new_path": locations.join(job.out, name)}
            warnings.append(DocferryError(message, code="output_renamed", facts=facts).to_stored())
        if mode == "taken":
            raise FileExistsError(f"both {job.target} and {name} are taken")
        if mode != "there":
            self._publish(result, name, mode, confirm_lease, faults)
        # A rehearsal that made way is no news.
        replaced = self._replaced(mode == "replace" and name != job.target)
        return Delivery(locations.join(job.out, name), [*warnings, *replaced])

    def _faults_of(self, download: Path) -> list[str]:
        job, trouble = self._job, self._job.trouble
        if job.task:
            return []
        try:
            with download.open("rb") as file:
                result = read_result(file, job.parameters.to)
        except (DocferryError, *UNREADABLE):
            return []
        # A paid result never waits for a source that hangs.
        if not (trouble and trouble.facts.get("hung") and trouble.facts["path"] == job.source):
            faults = faults_of(result, job.parameters, job.pages, lambda: sources.opened(job))
            # Hashing the source takes long, so that is done only before a result is blamed.
            if not faults or sources.is_unchanged(job):
                return faults
        return faults_of(result, job.parameters, job.pages)

    def _way_into(self, name: str, overwrite: bool) -> Mode | Literal["there", "taken"]:
        finding = self._look(name)
        if finding.state == "there":
            return "there"
        if finding.rehearsal:
            return "replace"
        if not finding.conflict and not self.folder.place.exists(name):
            return "new"
        if self.is_outdated(finding) and not finding.conflict:
            overwrite = True
        # What remains of a folder may hold edits and the user's own files. Only the same task's files fit with it.
        elif finding.state == "gone" and finding.receipt:
            files = set(self.folder.place.files(name))
            emptied = all(file.startswith(LABEL) for file in files - self.folder.place.empty_files(name, files))
            if emptied or finding.receipt.remote_id == self._receipt.remote_id:
                return "mend"
        return "replace" if overwrite and not self.folder.refusal_to_replace(name, self._receipt) else "taken"

    def _publish(
        self, result: Path, name: str, mode: Mode, confirm_lease: Callable[[], None], faults: Sequence[str] = ()
    ) -> None:
        checksum = originals.checksum(files_in(result), lambda file: (result / file).open("rb"))
        receipt, books = replace(self._receipt, result=name, checksum=checksum, faults=faults), self.folder.books
        if result.is_dir():
            receipt = replace(receipt, files=files_in(result))
            (result / f"{LABEL}{receipt.key}").write_bytes(receipt.label())
        else:
            with result.open("rb") as file:
                marks = fingerprints.of(file)[: fingerprints.KEPT]
            receipt = replace(receipt, size=result.stat().st_size, fingerprints=marks)
        earlier = books.at(name) if mode == "replace" and self.folder.is_as_delivered(name) else None

        def setting_aside(aside: str) -> None:
            if earlier and earlier.key != receipt.key:
                books.note_set_aside(earlier, aside)

        if receipt.service == SANDBOX and not self.folder.temporary:
            self.folder.place.mark(REHEARSED)
        books.tell_folders_above(receipt)
        parcel = Parcel(result, name, receipt.encode(), books.names_for(receipt), self._aside, setting_aside)
        self.folder.place.publish(parcel, mode, confirm_lease)

    def _set_aside(self) -> list[str]:
        place = self.folder.place
        attempts = (f"{self._aside}/{attempt}" for attempt in place.names_in(self._aside))
        return [f"{attempt}/{name}" for attempt in attempts for name in place.names_in(attempt)]

    def _replaced(self, just_now: bool = False) -> list[ErrorShape]:
        """Read from the folder, so that what an attempt moved just before it was killed is reported too."""
        places = self._set_aside() if just_now or self._job.overwrite or self._job.redo else []
        paths = [locations.join(self._job.out, place) for place in places]
        message = "What was there is now at $path."
        return [DocferryError(message, code="output_replaced", facts={"path": path}).to_stored() for path in paths]

    def _beside(self, suffix: str) -> str:
        stem = self._job.target if self._job.is_folder else str(PurePosixPath(self._job.target).with_suffix(""))
        # The ids of one job's parts differ only at their ends.
        return f"{stem}-{self._job.id[-8:] if self._job.whole else self._job.id[:8]}{suffix}"

    def _keep_rejected(self, download: Path, fault: DocferryError, confirm_lease: Callable[[], None]) -> DocferryError:
        shutil.rmtree(download.with_name("unpacked"), ignore_errors=True)
        name = self._beside(".rejected.pdf" if self._job.parameters.to == "pdf" else ".rejected.zip")
        self._publish(download, name, "replace", confirm_lease)
        facts = {"fault": fault.message, "path": locations.join(self._job.out, name)}
        return type(fault)("$fault It is kept as it came, at $path.", retryable=False, facts=facts)

    def _look(self, name: str) -> Finding:
        finding = self.folder.look(name, self._job.is_folder, self._receipt)
        return replace(finding, state="gone") if finding.state == "there" and self.is_outdated(finding) else finding
