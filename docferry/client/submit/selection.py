"""Which of a batch's documents are taken, and what is wanted of each: `exclude`, `limit`, and a list's rows.

Documents are left out only after the walk has named their results, so each result goes where a full run puts it.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, cast

from docferry.client.submit.submission import Candidate, Options, Output, Submission, outputs
from docferry.errors import DocferryError, InvalidRequest
from docferry.files import locations
from docferry.files.intake.listing import is_within
from docferry.files.intake.lists import COLUMNS, NO_TRANSLATION, ListRow
from docferry.files.intake.walk import PassedOver, Source, Unusable
from docferry.model.text import folded

BEYOND_THE_LIMIT = "beyond the limit"

Several = str | Sequence[str] | None
# Makes a source's candidates, one for each output.
Maker = Callable[[Submission, Source, Sequence[Output]], Iterable[Candidate]]


class Selection:
    def __init__(
        self, sources: object, to: Several, translate: Several, options: Options, exclude: Several, limit: int | None
    ) -> None:
        self._to, self._translate, self._options = to, translate, options
        patterns = [exclude] if isinstance(exclude, str) else list(exclude or ())
        if not all(isinstance(pattern, str) and PurePosixPath(pattern).parts for pattern in patterns):
            raise InvalidRequest("exclude takes patterns such as drafts or *-old.pdf.", field="exclude")
        self._patterns = [folded(pattern) for pattern in patterns]
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InvalidRequest("limit must be a whole number, 1 or more.", field="limit")
        self._left = limit
        # Rows may complete what the call leaves out. Any other call is checked before anything is recorded.
        if not (isinstance(sources, Sequence) and sources and all(map(_is_row, sources))):
            _ = self.outputs

    @cached_property
    def outputs(self) -> list[Output]:
        """Of a source that isn't in a row."""
        return outputs(self._to or (), self._translate, self._options)

    def sure_to_be_read(self, found: Source | PassedOver | Unusable) -> str | None:
        """Its location, unless it may yet be left out."""
        return (
            found.location if isinstance(found, Source) and self._left is None and not self._excludes(found) else None
        )

    def of_found(
        self, submission: Submission, found: Source | Unusable, make: Maker
    ) -> Iterator[Candidate | PassedOver]:
        if self._excludes(found):
            yield PassedOver(found.location, "excluded")
        elif isinstance(found, Unusable):
            for argument in found.arguments or [found.location]:
                yield _numbered({"source": found.location, "error": found.error.to_stored()}, argument)
        else:
            yield from self._within_limit(submission, found.location, self._as_asked(submission, found, make))

    def of_upload(
        self,
        submission: Submission,
        name: str,
        row: ListRow | None,
        make: Callable[[Submission, Sequence[Output]], Iterable[Candidate]],
    ) -> Iterator[Candidate | PassedOver]:
        """Of bytes or a URL, which no walk finds."""
        try:
            own, wanted = self._asked_by(submission, row)
        except DocferryError as error:
            yield _numbered({"source": name, "error": error.to_stored()}, row)
        else:
            yield from self._within_limit(own, name, (_numbered(each, row) for each in make(own, wanted)))

    def _within_limit(
        self, submission: Submission, location: str, candidates: Iterable[Candidate]
    ) -> Iterator[Candidate | PassedOver]:
        """Takes one document's candidates. One that is done or can't be done doesn't count, or reruns would stall."""
        if self._left is None:
            yield from candidates
        elif self._left == 0:
            yield PassedOver(location, BEYOND_THE_LIMIT)
        else:
            made = list(candidates)
            decisions = submission.ledger.jobs.plan(submission.account, [c for c in made if "job" in c], {}, {})
            self._left -= any(each.verdict in ("convert", "collect") and not each.failed for each in decisions)
            yield from made

    def _excludes(self, found: Source | Unusable) -> bool:
        if not self._patterns:
            return False
        path = PurePosixPath(folded(found.location))
        named = found.arguments[0] if found.arguments else found.location
        top = str(PurePosixPath(folded(locations.locate(named))))
        lineage = [path, *(folder for folder in path.parents if is_within(str(folder), top))]
        return any(each.match(pattern) for each in lineage for pattern in self._patterns)

    def _as_asked(self, submission: Submission, source: Source, make: Maker) -> Iterator[Candidate]:
        asked: set[tuple[str | None, Any, bool]] = set()
        for argument in source.arguments:
            try:
                own, wanted = self._asked_by(submission, argument)
            except DocferryError as error:
                yield _numbered({"source": source.location, "error": error.to_stored()}, argument)
                continue
            new = [output for output in wanted if (own.tenant_id, output.parameters, output.zip) not in asked]
            asked.update((own.tenant_id, output.parameters, output.zip) for output in new)
            yield from (_numbered(candidate, argument) for candidate in make(own, source, new))

    def _asked_by(self, submission: Submission, argument: object) -> tuple[Submission, list[Output]]:
        if not isinstance(argument, ListRow):
            return submission, self.outputs
        translate = argument.translate or self._translate
        if translate in (NO_TRANSLATION, [NO_TRANSLATION]):
            translate = None
        own = Options(rendering=argument.rendering, prompt=argument.prompt, footnotes=argument.footnotes)
        options = cast(Options, self._options | {name: value for name, value in own.items() if value is not None})
        wanted = outputs(argument.to or self._to or (), translate, options)
        return submission.with_own(argument.priority, argument.tenant, argument.budget), wanted


def as_row(given: Mapping[str, Any] | ListRow, number: int) -> ListRow | Candidate:
    """The row, or its refusal."""
    if isinstance(given, ListRow):
        row = given
    elif not isinstance(source := given.get("source"), str | os.PathLike):
        row = ListRow("", number=number, fault="It needs a source, which is a path.")
    elif unknown := sorted(map(str, given.keys() - set(COLUMNS))):
        row = ListRow(os.fspath(source), number=number, fault=f"{unknown[0]!r} is none of: {', '.join(COLUMNS)}.")
    else:
        row = ListRow(**{**given, "source": os.fspath(source), "number": number})
    if row.fault is None:
        return row
    error = InvalidRequest(row.fault, field="sources")
    return _numbered({"source": row.source or f"row {row.number}", "error": error.to_stored()}, row)


def _is_row(source: object) -> bool:
    return isinstance(source, Mapping | ListRow)


def _numbered(candidate: Candidate, argument: object) -> Candidate:
    if "error" in candidate and isinstance(argument, ListRow) and argument.number:
        candidate["error"]["message"] = f"Row {argument.number}: {candidate['error']['message']}"
    return candidate
