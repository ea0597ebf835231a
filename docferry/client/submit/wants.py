"""What is wanted of a source: its outputs, and on which terms. A row of a list overrides the call's options."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath
from typing import Any, cast

from docferry.client.submit.submission import Options, Submission, Terms
from docferry.errors import DocferryError, InvalidRequest
from docferry.files.intake.documents import Document
from docferry.files.intake.lists import NO_TRANSLATION, ListRow
from docferry.files.intake.source import Source
from docferry.files.intake.walk import Unusable
from docferry.model.parameters import Parameters
from docferry.model.text import folded

Several = str | Sequence[str] | None


@dataclass(frozen=True)
class Output:
    """One result of a source. An option of each result is a field here, which `outputs` sets."""

    parameters: Parameters
    zip: bool = False

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What decides the result's content, and so the ids of its job and its conversion."""
        return self.parameters.identity()

    @cached_property
    def identity_text(self) -> str:
        return json.dumps(self.identity, sort_keys=True)


@dataclass(frozen=True, slots=True)
class Want:
    output: Output
    terms: Terms
    # Only a job outside a batch has an idempotency key of its own.
    key: str | None = None
    # A refusal names the row of the list that asked.
    row: ListRow | None = None

    def of(self, name: str, document: Document) -> Want:
        """Refuses an output that can't be made of the document."""
        if self.row and str(self.row.pages) == str(count := document.pages) != "1":
            message = f"pages says {count}, which may only be a count. Write 1- for all, or {count}- for the last."
            raise InvalidRequest(message, field="pages")
        parameters = self.output.parameters.for_document(name, document.format, document.pages)
        return (
            self if parameters is self.output.parameters else replace(self, output=Output(parameters, self.output.zip))
        )


def outputs(to: Several, translate: Several, options: Options) -> list[Output]:
    def several(value: Any) -> list[Any]:
        return list(value) or [None] if isinstance(value, list | tuple) else [value]

    launch = {name: value for name, value in options.items() if name in Parameters.__dataclass_fields__}
    wanted = dict.fromkeys(Parameters.parse(*pair, **launch) for pair in product(several(to), several(translate)))
    if options.get("split") and any(parameters.to == "epub" for parameters in wanted):
        raise InvalidRequest(
            "Parts can be joined into Markdown or a PDF, but not into an EPUB: leave split out.", field="split"
        )
    return [Output(parameters, bool(options.get("zip")) and parameters.to == "markdown") for parameters in wanted]


class BatchRequest:
    def __init__(
        self, submission: Submission, sources: Any, to: Several, translate: Several, exclude: Several, limit: int | None
    ) -> None:
        self._options, self._terms, self._to, self._translate = submission.options, submission.terms, to, translate
        patterns = [exclude] if isinstance(exclude, str) else list(exclude or ())
        if not all(isinstance(pattern, str) and PurePosixPath(pattern).parts for pattern in patterns):
            raise InvalidRequest("exclude takes patterns such as drafts or *-old.pdf.", field="exclude")
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InvalidRequest("limit must be a whole number, 1 or more.", field="limit")
        self.exclude, self.limit = [folded(pattern) for pattern in patterns], limit
        # Rows may complete what the call leaves out. Any other call is checked before anything is recorded.
        if not (isinstance(sources, Sequence) and sources and all(isinstance(s, Mapping | ListRow) for s in sources)):
            _ = self._of_call

    def wants_of(self, source: Source) -> Iterator[list[Want] | Unusable]:
        """For each time that the source was named, what that adds to the earlier ones."""
        asked: set[tuple[str | None, Output]] = set()
        for argument in source.arguments:
            try:
                wants = self._of_row(argument) if isinstance(argument, ListRow) else self._of_call
            except DocferryError as error:
                yield Unusable(source.location, error, [argument])
                continue
            if new := [want for want in wants if (want.terms.tenant, want.output) not in asked]:
                asked.update((want.terms.tenant, want.output) for want in new)
                yield new

    @cached_property
    def _of_call(self) -> list[Want]:
        return [Want(output, self._terms) for output in outputs(self._to or (), self._translate, self._options)]

    def _of_row(self, row: ListRow) -> list[Want]:
        translate = row.translate or self._translate
        if translate in (NO_TRANSLATION, [NO_TRANSLATION]):
            translate = None
        own = {"rendering": row.rendering, "prompt": row.prompt, "footnotes": row.footnotes, "pages": row.pages}
        own |= {"priority": row.priority or None, "tenant": row.tenant or None, "budget": row.budget or None}
        options = cast(Options, self._options | {name: value for name, value in own.items() if value is not None})
        wanted, terms = outputs(row.to or self._to or (), translate, options), Terms.of(options)
        return [Want(output, terms, row=row) for output in wanted]
