"""Everything about the sandbox's behaviour that can be set."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
Envelope = Literal["nested", "top-level", "detail", "bare"]
Spoiling = Literal["empty", "stops_early", "hole", "placeholder", "missing_image", "untranslated"]


class Options(BaseModel):
    """Times are in seconds. docs/sandbox.md explains each option."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    keys: dict[str, str] = {"sandbox": "sandbox"}
    any_key: bool = False
    slots: NonNegativeInt = 3
    credit: NonNegativeInt | None = None
    balance: NonNegativeInt | None = None
    requests_per_second: PositiveInt | None = None
    largest_upload: NonNegativeInt | None = None

    latency: NonNegativeFloat = 0
    base_seconds: NonNegativeFloat = 0.2
    seconds_per_page: NonNegativeFloat = 0
    jitter: Share = 0
    random_seconds: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    upload_seconds: NonNegativeFloat = 0
    download_seconds: NonNegativeFloat = 0
    hold: bool = False
    fail_tasks: bool = False

    upload_deadline: NonNegativeFloat = 3600
    result_lifetime: NonNegativeFloat | None = None
    results_kept: NonNegativeInt | None = None
    link_lifetime: NonNegativeFloat = 900

    page_size: PositiveInt = 100
    list_order: Literal["newest", "oldest", "shuffled"] = "newest"
    bare_empty_lists: bool = False
    ranges: bool = True
    error_envelope: Envelope = "nested"

    convert: bool = True
    result_bytes: NonNegativeInt = 0
    fake_translation: bool = False
    spoil: Spoiling | None = None

    seed: int = 0
    lost_answer_rate: Share = 0
    gateway_error_rate: Share = 0
    cut_transfer_rate: Share = 0

    def changed(self, changes: dict[str, Any]) -> Options:
        return Options.model_validate(self.model_dump() | changes)

    def user_of(self, key: str) -> str | None:
        return self.keys.get(key, key if self.any_key and key else None)
