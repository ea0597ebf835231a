"""What a provider takes. It is kept apart from the providers, so that a submit loads no HTTP client."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from docferry.errors import InvalidRequest
from docferry.model.parameters import Parameters


@dataclass(frozen=True, slots=True)
class Accepts:
    # Each input format, with its limit in bytes if it has one. A task's format is "json".
    formats: Mapping[str, int | None]
    to: Collection[str] = ("markdown", "epub", "pdf", "json")
    options: Collection[str] = tuple(Parameters.__dataclass_fields__)

    def check(self, account: str, format: str, size: int, parameters: Parameters) -> None:  # noqa: A002
        if format not in self.formats:
            wrong = "tasks, not documents" if set(self.formats) == {"json"} else f"no {format.upper()} documents"
            wrong = "documents, not tasks" if format == "json" else wrong
            raise InvalidRequest(f"Account {account} takes {wrong}.", field="account")
        if (limit := self.formats[format]) and size > limit:
            field = "input" if format == "json" else "source"
            raise InvalidRequest(f"{field} may have at most {limit:,} bytes of {format.upper()}.", field=field)
        if parameters.to not in self.to:
            raise InvalidRequest(f"Account {account} converts only to: {', '.join(self.to)}.", field="to")
        # Any other rendering follows from `translate`.
        implied = ("to",) if parameters.rendering.startswith("bilingual") else ("to", "rendering")
        # docferry cuts out the pages itself.
        if extra := parameters.to_dict().keys() - {*implied, "pages", *self.options}:
            raise InvalidRequest(f"Account {account} doesn't take {min(extra)}: leave it out.", field=min(extra))


DOCUMENTS = Accepts({"pdf": None, "epub": None})
TASKS = Accepts({"json": 2**20})
ANYTHING = Accepts({**DOCUMENTS.formats, **TASKS.formats})
BUILT_IN = {"pdfcraft": DOCUMENTS, "refabric": TASKS}
