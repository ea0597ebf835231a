"""Where a long PDF is cut. That depends on the document alone, so a ledger that is new finds the same parts."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from docferry.files.results.receipts import Receipt, conversion_id
from docferry.model import page_ranges

# Parts come in threes, since an account of the vendor's runs three tasks at once.
_AT_ONCE, _USUAL_PART, _MOST_PARTS = 3, 50, 24
# A cut may move by this share of a part to reach a chapter. Parts that are more unequal would end far apart.
_NEAR = 1 / 8
_TASK = re.compile(r"in-parts-([0-9]+)((?:-[0-9]+)+)")


@dataclass(frozen=True, slots=True)
class Split:
    """It stands in for a conversion's task, so receipts, the store and notes of launches name it like any other."""

    generation: int
    # How many of the pages lie before each cut.
    cuts: Sequence[int]

    @classmethod
    def plan(cls, generation: int, numbers: Sequence[int], outline: Sequence[Collection[int]]) -> Self:
        """`outline` has the pages that chapters start on, then those of sections."""
        count = min(-(-len(numbers) // (_AT_ONCE * _USUAL_PART)) * _AT_ONCE, _MOST_PARTS)
        reach, cuts = int(_NEAR * len(numbers) / count), []
        for even in (len(numbers) * part // count for part in range(1, count)):
            near = sorted(range(even - reach, even + reach + 1), key=lambda cut: abs(cut - even))
            cuts.append(next((cut for level in outline for cut in near if numbers[cut] in level), even))
        return cls(generation, cuts)

    @classmethod
    def of(cls, remote_id: str | None) -> Self | None:
        task = _TASK.fullmatch(remote_id or "")
        return cls(int(task[1]), [int(cut) for cut in task[2].split("-")[1:]]) if task else None

    @property
    def remote_id(self) -> str:
        return "-".join(map(str, ["in-parts", self.generation, *self.cuts]))

    def parts(self, whole: Receipt, pages: int) -> list[Receipt]:
        """What is wanted of each part. When the whole is bought again, its parts are new conversions."""
        numbers = page_ranges.numbers_in(whole.parameters.get("pages"), pages)
        ranges = (page_ranges.spell(numbers[start:end]) for start, end in pairwise([0, *self.cuts, len(numbers)]))
        again = {"generation": self.generation} if self.generation > 1 else {}
        wanted = ({**whole.parameters, **again, "pages": each} for each in ranges)
        return [replace(whole, parameters=each, conversion=conversion_id(whole.sha256, each)) for each in wanted]
