"""What one check of an installation found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Check:
    """Anything but `ok` has a fix."""

    check: str
    level: Literal["ok", "warning", "failed"]
    message: str
    fix: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.fix}" if self.fix else self.message
