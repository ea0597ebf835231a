"""Errors and causes in a page's words: a button where the command line prints a command."""

from collections.abc import Mapping
from dataclasses import dataclass

from docferry.errors import DocferryError
from docferry.model.blockers import MEND_STORAGE, Cause
from docferry.model.text import printable
from docferry.wording import Remedy, Statement, Wording
from docferry.workers.flower.links import Links

# Each remedy's label, what it acts on, and its action.
_BUTTONS: Mapping[Remedy | None, tuple[str, str, str]] = {
    "retry": ("Retry…", "job", "retry"),
    "retry_paying": ("Convert again…", "job", "pay"),
    "redo": ("Redo…", "job", "redo"),
    "redo_paying": ("Redo…", "job", "redo"),
    "abandon": ("Give up…", "job", "abandon"),
    "resume_job": ("Resume the job…", "job", "resume"),
    "resume_batch": ("Resume the batch…", "batch", "resume"),
    "resume_account": ("Resume the account…", "account", "resume"),
}


class _PageWording(Wording):
    """An error ends with its remedy, so the button that follows it completes the sentence."""

    def command(self, remedy: Remedy) -> str:
        return "" if remedy in _BUTTONS else super().command(remedy)

    def say(self, statement: Statement, template: str | None = None) -> str:
        return super().say(statement, template).removesuffix("``")


@dataclass(frozen=True, slots=True)
class Advice:
    """`action` has commands between backticks. Each button is its label and its address."""

    message: str
    action: str
    buttons: Mapping[str, str]
    #: The label of the batch that it speaks of, where the page shows several.
    batch: str = ""


def for_error(link: Links, error: DocferryError, job_id: str | None = None, tenant: str | None = None) -> Advice:
    waits_for_storage = job_id and error.code == "storage_unavailable"
    buttons = _buttons(link, error, job_id)
    if error.code in ("budget_exceeded", "tenant_limit"):
        buttons["See the limits"] = link("spending", tenant=None if error.field == "budget" else tenant)
    return Advice(printable(_PageWording().say(error)), MEND_STORAGE * bool(waits_for_storage), buttons)


def for_cause(link: Links, cause: Cause, batch_label: str = "") -> Advice:
    job, batch = cause.facts.get("job", ""), cause.facts.get("batch")
    action = _PageWording().say(cause, cause.action_template)
    buttons = ({"Open the job": link("job", job)} if job else {}) | _buttons(link, cause, job)
    is_storage = cause.facts.get("error_code") == "storage_unavailable"
    if cause.code in ("abandoned", "jobs_in_trouble"):
        kind, subject = ("batch", batch) if batch and (is_storage or not job) else ("job", job)
        buttons[f"Cancel the {kind}…"] = link(kind, subject, "cancel")
    if cause.code == "jobs_in_trouble":
        other = "Workers keep trying. If it doesn't pass, mend what the error names, or cancel the job."
        action = f"{MEND_STORAGE} If it has moved for good, cancel." if is_storage else other
        buttons |= _buttons(link, cause.facts["error"], job)
    elif cause.code == "job_stuck":
        action = "See the workers' logs, and restart the worker that has the step."
    return Advice(printable(_PageWording().say(cause)), printable(action), buttons, batch_label)


def _buttons(link: Links, statement: Statement, job_id: str | None) -> dict[str, str]:
    if statement.remedy in _BUTTONS:
        label, kind, action = _BUTTONS[statement.remedy]
        subjects = {"job": job_id, "account": statement.facts.get("account_id")}
        subject = subjects.get(kind) or statement.facts.get(kind)
        return {label: link(kind, subject, action)} if subject else {}
    return {
        "results_unsaved": {"See the jobs": link(status="downloading") + "#jobs"},
        "store_full": {"See the store": link("spending") + "#stores"},
    }.get(statement.code, {})
