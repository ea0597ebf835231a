"""What a part is given: its seed, its sizes, and a folder and processes that go when it ends."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from benchmarks.rig import Rig


class Run(ExitStack):
    def __init__(self, folder: Path, seed: int, quick: bool, documents: Path | None = None) -> None:
        super().__init__()
        self.folder, self.seed, self.quick, self.documents = folder, seed, quick, documents
        #: Whatever lies behind the rows, for the results file.
        self.raw: dict[str, Any] = {}
        self._rigs = 0

    def size[Size](self, full: Size, quick: Size) -> Size:
        return quick if self.quick else full

    def rig(self, **options: Any) -> Rig:
        self._rigs += 1
        return self.enter_context(closing(Rig(self.folder / str(self._rigs), seed=self.seed, **options)))


def seconds(action: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def median_seconds(times: int, action: Callable[..., object], *arguments: Any) -> float:
    return statistics.median(seconds(action, *arguments) for _ in range(times))
