"""The report that ends a command: each output or error beside its source. Functions return the exit status."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from docferry.cli import cost
from docferry.cli.output import say, say_json, short
from docferry.errors import DocferryError
from docferry.files.intake.clutter import OTHER_FORMATS
from docferry.model.text import counted
from docferry.wording import COMMAND_LINE

if TYPE_CHECKING:
    from docferry import Batch, Job
    from docferry.client.submit.plan import Plan, PlannedRow
    from docferry.model.batch import Row, Summary
    from docferry.model.job import JobRecord

# How many refusals of one kind get a line each.
_MOST_ALIKE = 20


def rows_of(things: Iterable[Job | Batch]) -> list[Row[Job]]:
    from docferry.client.batch import Batch
    from docferry.model.batch import job_row

    return [row for each in things for row in (each.rows() if isinstance(each, Batch) else [job_row(each)])]


def _beside_its_source(error: DocferryError) -> str:
    return COMMAND_LINE.say(error, error.template.replace("$source_path", "It"))


def row_line(row: Row[Job]) -> str:
    start = f"{row.outcome.replace('_', ' '):<13} {short(row.source)}"
    if row.error:
        wanted = " ".join(filter(None, [row.to, row.translate]))
        return f"{start}{f' ({wanted})' if wanted else ''}: {_beside_its_source(row.error)} [{row.error.code}]"
    warnings = "".join(f" ({warning.message} [{warning.code}])" for warning in row.warnings)
    return f"{start} -> {short(row.output)}{warnings}" if row.output else start


def totals(summary: Summary) -> str:
    parts = [f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in summary.counts.items()]
    line = ", ".join(parts) or "Nothing to report"
    if incomplete := sum(not row.error for row in summary.missing):
        line += f"; {incomplete:,} incomplete"
    if summary.passed_over:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(summary.passed_over.items()))
        line += f"; passed over {sum(summary.passed_over.values()):,} ({reasons})"
    return f"{line}."


def _say_other_formats(passed_over: Mapping[str, int]) -> None:
    if found := [
        counted(count, f"{kind} file") for kind, count in sorted(passed_over.items()) if kind in OTHER_FORMATS
    ]:
        say(f"Not converted: {', '.join(found)}. Save such files as PDF first.")


def report_batch(
    batch: Batch,
    as_json: bool,
    listing: Literal["errors", "news", "all"],
    own_charges: Callable[[Iterable[JobRecord]], int] | None = None,
) -> int:
    """`news` leaves it to the last line to count the results that are already there, if there are several.

    The command that ran the batch reports its `own_charges`. Any other shows those of the jobs that the batch began.
    """
    from docferry.model.batch import Summary

    rows = list(batch.reload().rows())
    summary = Summary(rows, batch.record.passed_over, batch.record.created)
    if own_charges:
        summary.pages_charged = own_charges(row.job.record for row in rows if row.job)
    if as_json:
        report = summary.to_dict() | {"pages_charged": summary.pages_charged}
        say_json(batch.to_dict() | {"summary": report, "rows": [row.to_dict() for row in rows]})
    else:
        if listing == "news" and summary.counts["already_there"] > 1:
            rows = [row for row in rows if row.outcome != "already_there" or row.warnings]
        say_rows(row for row in rows if listing != "errors" or row.problem)
        _say_other_formats(summary.passed_over)
        if sum(bool(row.job and row.error) for row in rows) > 1:
            say(f"To try them all again: docferry retry {batch.id} --pay")
        if sum(not row.error for row in summary.missing) > 1:
            say(f"To buy all the incomplete ones again: docferry retry {batch.id} --redo")
        if summary.pages_charged or (
            listing != "errors" and any(row.job and not row.job.already_there for row in rows)
        ):
            say(cost.charged(summary.pages_charged))
        say(f"Batch {batch.id}: {totals(summary)}")
    return 1 if summary.missing else 0


def report_rows(rows: list[Row[Job]], as_json: bool) -> int:
    from docferry.model.batch import Summary

    summary = Summary(rows)
    if as_json:
        say_json({"summary": summary.to_dict(), "rows": [row.to_dict() for row in rows]})
    else:
        say_rows(rows)
        say(totals(summary))
    return 1 if summary.missing else 0


def report_job(job: Job, as_json: bool) -> int:
    if as_json:
        say_json(job.to_dict())
    else:
        say(f"Job {job.id}: {row_line(rows_of([job])[0])}")
    return 1 if job.error or job.incomplete else 0


def say_rows(rows: Iterable[Row[Job]]) -> None:
    # Errors last, where the eye lands.
    ordered = sorted(rows, key=lambda row: row.problem is not None)
    for line in _grouped((row_line(row), None if row.job else row.error) for row in ordered):
        say(line)


def _grouped(lines: Iterable[tuple[str, DocferryError | None]]) -> Iterator[str]:
    """Each line comes with its refusal, if it is about one."""
    seen: Counter[str] = Counter()
    for line, refusal in lines:
        if refusal:
            seen[refusal.code] += 1
        if not refusal or seen[refusal.code] <= _MOST_ALIKE:
            yield line
    for code, count in seen.items():
        if count > _MOST_ALIKE:
            yield f"{count - _MOST_ALIKE:,} more were refused with {code}. --json lists them all."


def _planned(row: PlannedRow) -> str:
    cost = f"{counted(row.pages or 0, 'page')} -> {short(row.output)}" if row.action == "convert" else None
    place = f" at {short(row.output)}" if row.why and row.why.code == "already_there" else ""
    replaces = row.replaces and f"replaces {short(row.replaces)}, which is moved under .docferry/replaced"
    why = _beside_its_source(row.why) + place if row.why else None
    return "; ".join(filter(None, [cost, why, replaces]))


def report_plan(plan: Plan, as_json: bool) -> int:
    from docferry.client.submit.pipeline import BEYOND_THE_LIMIT

    if as_json:
        say_json(plan.to_dict())
    else:
        for line in _grouped(
            (f"{row.action:<8} {short(row.source)}: {_planned(row)}", row.why if row.action == "refuse" else None)
            for row in plan.rows
        ):
            say(line)
        for each in plan.left_out:
            if each.reason != BEYOND_THE_LIMIT:
                say(f"{'pass':<8} {short(each.location)}: {each.kind}")
        kinds = Counter(each.kind for each in plan.left_out)
        if kinds[BEYOND_THE_LIMIT]:
            say(f"{'pass':<8} {kinds[BEYOND_THE_LIMIT]:,} more: {BEYOND_THE_LIMIT}")
        _say_other_formats(kinds)
        skipped = sum(row.action != "convert" for row in plan.rows)
        say(
            f"Would convert {cost.amount(plan)}; "
            f"{skipped:,} skipped or refused, {plan.passed_over:,} passed over. Nothing was submitted."
        )
    return 1 if any(row.action == "refuse" for row in plan.rows) else 0
