"""Checks a downloaded result, and unpacks one that is a folder."""

import json
import stat
import zipfile
from pathlib import Path, PurePosixPath

from docferry import progress
from docferry.errors import DocferryError, InvalidDocument
from docferry.files.intake.entries import DAMAGE, UnsafeToRead, check_listing, quoted, read_through
from docferry.files.intake.pdf import count_pdf_pages, is_cut_short
from docferry.files.results.places import make_parents
from docferry.files.results.receipts import MAX_BYTES
from docferry.model.job import MAIN_FILE, JobRecord

MAX_PATH_BYTES = 512
UNREADABLE_DOWNLOADS_TO_FAIL = 3

_REQUIRED_ENTRY = {"markdown": MAIN_FILE, "epub": "META-INF/container.xml"}


class UnreadableResult(DocferryError):
    """Perhaps only this download was spoiled."""

    default_code = "result_unusable"
    default_retryable = True


class UnsafeResult(DocferryError):
    default_code = "result_unsafe"


def check(file: Path, output_format: str, unpack_to: Path | None = None) -> None:
    """Reads every byte of an archive once, whether or not it is unpacked."""
    try:
        if output_format in _REQUIRED_ENTRY:
            _check_archive(file, output_format, unpack_to)
        elif output_format == "pdf":
            with file.open("rb") as pdf:
                if is_cut_short(pdf, file.stat().st_size):
                    raise ValueError("it is cut short, or is no PDF")
                count_pdf_pages(pdf, "it")
        else:
            json.loads(file.read_bytes())
    except UnsafeToRead as error:
        raise UnsafeResult(f"The result {error}.") from None
    except (*DAMAGE, InvalidDocument) as error:
        raise UnreadableResult(
            f"The result isn't readable as {output_format}: {str(error)[:200].rstrip('.')}."
        ) from None


def lasting_fault(file: Path, job: JobRecord, unpack_to: Path | None = None) -> DocferryError | None:
    """What is wrong with the result itself. Raises for a download that another try may mend."""
    try:
        check(file, job.parameters.to, unpack_to)
    except UnsafeResult as error:
        return error
    except UnreadableResult as error:
        earlier = job.tries if (job.trouble and job.trouble.code) == error.code else 0
        if earlier + 1 < UNREADABLE_DOWNLOADS_TO_FAIL or not _comes_from_the_service(file):
            raise
        return error
    return None


def _comes_from_the_service(file: Path) -> bool:
    """Whether an unreadable download at least starts like a result, and not like a proxy's page."""
    with file.open("rb") as result:
        return result.read(4) in (b"PK\x03\x04", b"PK\x05\x06", b"%PDF")


def _check_archive(file: Path, output_format: str, unpack_to: Path | None) -> None:
    with zipfile.ZipFile(file) as archive:
        entries, required = archive.infolist(), _REQUIRED_ENTRY[output_format]
        # An EPUB is never unpacked. It has its source's names, and the service may have compressed it better.
        is_book = output_format == "epub" and unpack_to is None
        check_listing(archive, file.stat().st_size, any_expansion=is_book)
        if not is_book:
            _refuse_unsafe(entries)
        if PurePosixPath(required) not in (PurePosixPath(name) for name in archive.namelist() if name[-1:] != "/"):
            raise ValueError(f"it has no {required}")
        if unpack_to is None:
            read_through(archive)
            return
        unpack_to.mkdir()
        for entry in entries:
            if not entry.is_dir():
                make_parents(unpack_to, entry.filename)
                with archive.open(entry) as packed, (unpack_to / entry.filename).open("wb") as unpacked:
                    progress.copy(packed, unpacked)


def _refuse_unsafe(entries: list[zipfile.ZipInfo]) -> None:
    """Whatever would do harm, or fail, if it were unpacked into a folder."""
    if any(len(entry.filename.encode()) > MAX_PATH_BYTES for entry in entries):
        raise UnsafeResult(f"The result holds a path of more than {MAX_PATH_BYTES} bytes.")
    # Its receipt lists them all, and has to be read again.
    if sum(len(json.dumps(entry.filename)) + 6 for entry in entries) > MAX_BYTES - 2**20:
        raise UnsafeResult("The result holds more paths than a receipt can list.")
    folders = {parent for entry in entries for parent in PurePosixPath(entry.filename).parents}
    for entry in entries:
        path = PurePosixPath(entry.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise UnsafeResult(f"The result holds a path that leaves its folder: {quoted(entry)}.")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise UnsafeResult(f"The result holds a link or a device: {quoted(entry)}.")
        if any(len(part.encode()) > 255 for part in path.parts) or (path in folders and not entry.is_dir()):
            raise UnsafeResult(f"The result holds a name that no folder can: {quoted(entry)}.")
