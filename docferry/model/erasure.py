"""What erasing has done, and what it has left to delete."""

from dataclasses import dataclass, field

BEYOND_REACH = (
    "docferry can't erase results and receipts in your own output folders, logs that were already written, "
    "or the service's copy, which stays there until it expires."
)


@dataclass(slots=True)
class Erasure:
    jobs: int = 0
    running: int = 0
    pending: int = 0
    folders: list[str] = field(default_factory=list)
    notice: str = BEYOND_REACH


@dataclass(frozen=True, slots=True)
class ErasedFiles:
    """An erased job's files, or with `generation` an erased conversion's kept results up to that one."""

    entry: str  # As the ledger lists it.
    settles_in: int  # For so many milliseconds a worker may still write, so the files must be deleted again then.
    account: str
    conversion: str
    generation: int | None = None
    job: str | None = None
    source: str | None = None
    folder: str | None = None  # The job's temporary output folder, and
    target: str | None = None  # its result, under that folder's parent.
    folder_in_use: bool = False
    result_in_use: bool = False
