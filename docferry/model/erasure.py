"""What erasing has done, and what it has left to delete."""

from dataclasses import dataclass, field

# In the embedded Redis's folder: copies of logs that a power cut had torn.
TORN_LOGS = "torn"

BEYOND_REACH = (
    "docferry can't erase results and receipts in your own output folders, logs that were already written, "
    "the arguments and results of your own Celery tasks, which your result backend and your own Flower keep, "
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

    entry: str  # The text under which the ledger lists these files.
    settles_in: int  # For so many milliseconds a worker may still write, so the files must be deleted again then.
    account: str
    conversion: str
    generation: int | None = None
    job: str | None = None
    source: str | None = None
    queue: str | None = None  # The queue of the job's last message, or empty. None if the job never had a message.
    folder: str | None = None  # The job's temporary output folder.
    target: str | None = None  # The job's result, under the parent of its temporary folder.
    folder_in_use: bool = False  # Another job shares the temporary folder.
    result_in_use: bool = False  # Another job has asked for the same result since.
