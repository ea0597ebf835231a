"""How full a store is."""

from dataclasses import dataclass

from docferry.model.text import counted, size


@dataclass(frozen=True, slots=True)
class StoreReport:
    """Sizes are in bytes, and count every paid result in it. Jobs wait for the `undelivered` ones.

    An object store has no `free`."""

    host: str
    location: str
    limit: int
    results: int = 0
    size: int = 0
    undelivered: int = 0
    free: int | None = None
    # Why it can take no more.
    trouble: str | None = None

    def __str__(self) -> str:
        undelivered = f", {size(self.undelivered)} of it undelivered" if self.undelivered else ""
        free = "" if self.free is None else f"; {size(self.free)} free on its disk"
        return (
            f"The store at {self.location} on {self.host} keeps {counted(self.results, 'result')}: "
            f"{size(self.size)} of {size(self.limit)}{undelivered}{free}."
        )
