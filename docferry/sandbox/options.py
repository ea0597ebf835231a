"""Everything about the sandbox's behaviour that can be set."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
Envelope = Literal["nested", "top-level", "detail", "bare"]
Spoiling = Literal["empty", "stops_early", "hole", "placeholder", "missing_image", "untranslated"]


class Options(BaseModel):
    """Times are in seconds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    keys: dict[str, str] = {"sandbox": "sandbox"}  # Maps API keys to users, who have separate tasks and slots.
    any_key: bool = False  # Any other key is a new user.
    slots: NonNegativeInt = 3
    credit: NonNegativeInt | None = None  # How many tasks can start, across all users, before 402.
    balance: NonNegativeInt | None = None  # What each Refabric user can reserve and spend before 402.
    requests_per_second: PositiveInt | None = None  # Across all users. More get 429 without Retry-After.
    largest_upload: NonNegativeInt | None = None  # An upload of more bytes gets 400 EntityTooLarge.

    latency: NonNegativeFloat = 0  # Of each API request, half before it takes effect and half after.
    base_seconds: NonNegativeFloat = 0.2  # A task takes this and its pages' time, unless converting takes longer.
    seconds_per_page: NonNegativeFloat = 0
    jitter: Share = 0  # By how much a task's time varies either way. The seed and the file's content fix it.
    random_seconds: tuple[NonNegativeFloat, NonNegativeFloat] | None = None  # A range of times that ignores pages.
    upload_seconds: NonNegativeFloat = 0  # The least that an upload takes.
    download_seconds: NonNegativeFloat = 0
    hold: bool = False  # Tasks run until `finish` is called or this is switched off.
    fail_tasks: bool = False  # Every task is charged and then fails, with a refund available.

    upload_deadline: NonNegativeFloat = 3600  # How long a new task can wait to start before it expires.
    result_lifetime: NonNegativeFloat | None = None  # How long a finished task lasts.
    results_kept: NonNegativeInt | None = None  # How many finished tasks each user keeps, failed ones included.
    link_lifetime: NonNegativeFloat = 900

    page_size: PositiveInt = 100  # The most records on a page of a list, whatever `limit` asks.
    list_order: Literal["newest", "oldest", "shuffled"] = "newest"
    bare_empty_lists: bool = False  # An empty list is sent as {}.
    ranges: bool = True  # A Range request gets 206.
    error_envelope: Envelope = "nested"  # An error's fields are under `error`, at the top, in `detail`, or left out.

    convert: bool = True  # If false, every task succeeds, with a result that holds the source's SHA-256.
    result_bytes: NonNegativeInt = 0  # Pads such a result.
    fake_translation: bool = False  # A translation has an opening notice, and "[fake de]" before each paragraph.
    spoil: Spoiling | None = None  # Every result is incomplete in this way.

    seed: int = 0  # The same sequence of requests meets the same times and random faults.
    lost_answer_rate: Share = 0  # How often a request takes effect but gets no response.
    gateway_error_rate: Share = 0  # How often one has no effect, and gets an HTML 408, 429, 500, 502, 503 or 504.
    cut_transfer_rate: Share = 0  # How often a transfer is cut half-way.

    def changed(self, changes: dict[str, Any]) -> Options:
        return Options.model_validate(self.model_dump() | changes)

    def user_of(self, key: str) -> str | None:
        return self.keys.get(key, key if self.any_key and key else None)
