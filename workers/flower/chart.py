"""An account's slot use over the last hour, as SVG paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from docferry.model.status import AccountStatus
from docferry.model.steps import HISTORY_STEP

# There is one sample in each step, unless no slot is ours.
STEPS = 3_600_000 // HISTORY_STEP


@dataclass(frozen=True, slots=True)
class SlotChart:
    """A unit is one step across, and one slot up."""

    height: int
    ours: str
    everyones: str
    percent_used: int

    @classmethod
    def of(cls, account: AccountStatus, now: int) -> Self:
        ours, everyones = [0] * STEPS, [0] * STEPS
        for at, own, foreign in account.history:
            if 0 <= (age := now // HISTORY_STEP - at // HISTORY_STEP) < STEPS:
                ours[-1 - age], everyones[-1 - age] = own, own + foreign
        ours[-1], everyones[-1] = sum(slot.job is not None for slot in account.holders), len(account.holders)
        height = max(account.slots, *everyones)
        percent_used = round(100 * sum(ours) / STEPS / account.slots)
        return cls(height, _area(ours, height), _area(everyones, height), percent_used)


def _area(levels: Sequence[int], height: int) -> str:
    runs = "".join(f"V{height - level}h{len(list(run))}" for level, run in groupby(levels))
    return f"M0 {height}{runs}V{height}Z"
