"""Errors and causes in a page's words: a button where the command line prints a command."""

from collections.abc import Mapping
from dataclasses import dataclass

from docferry.errors import DocferryError
from docferry.model.causes import MEND_STORAGE, Cause
from docferry.model.text import printable
from docferry.wording import Remedy, Wording
from docferry.workers.flower.links import Links

# Each remedy's label, and its action on the job.
_BUTTONS: Mapping[Remedy | None, tuple[str, str]] = {
    "retry": ("Retry…", "retry"),
    "retry_paying": ("Convert again…", "pay"),
    "abandon": ("Give up…", "abandon"),
}


class _PageWording(Wording):
    """An error ends with its remedy, so the button that follows it completes the sentence."""

    def command(self, remedy: Remedy) -> str:
        return "" if remedy in _BUTTONS else super().command(remedy)


@dataclass(frozen=True, slots=True)
class Advice:
    """`action` has commands between backticks. Each button is its label and its address."""

    message: str
    action: str
    buttons: Mapping[str, str]


def for_error(link: Links, error: DocferryError, job_id: str | None = None) -> Advice:
    buttons = {}
    if error.remedy in _BUTTONS and (job_id := job_id or error.facts.get("job")):
        label, action = _BUTTONS[error.remedy]
        buttons[label] = link("job", job_id, action)
    elif error.code == "budget_exceeded":
        buttons["See the limits"] = link("spending")
    waits_for_storage = job_id and error.code == "storage_unavailable"
    return Advice(printable(_PageWording().say(error)), MEND_STORAGE if waits_for_storage else "", buttons)


def for_cause(link: Links, cause: Cause, account_id: str) -> Advice:
    job, batch = cause.facts.get("job", ""), cause.facts.get("batch")
    kind, subject = ("batch", batch) if batch else ("job", job)
    resume, cancel = ({f"{verb.title()} the {kind}…": link(kind, subject, verb)} for verb in ("resume", "cancel"))
    resume_account = {"Resume the account…": link("account", account_id, "resume")}
    action, buttons = cause.action, {"Open the job": link("job", job)} if job else {}
    match cause.code:
        case "paused":
            action, buttons = "", resume_account
        case "tasks_failing":
            action, buttons = action.partition("`")[0], resume_account
        case "jobs_paused":
            action, buttons = "", resume
        case "abandoned":
            action, buttons = "Run it again, or hand it to the workers by resuming it.", resume | cancel
        case "jobs_in_trouble" if cause.facts["error_code"] == "storage_unavailable":
            action, buttons = f"{MEND_STORAGE} If it has moved for good, cancel.", buttons | cancel
        case "jobs_in_trouble":
            action = "Workers keep trying. If it doesn't pass, mend what the error names, or cancel the job."
            buttons |= {"Cancel the job…": link("job", job, "cancel")}
        case "job_stuck":
            action = "See the workers' logs, and restart the worker that has the step."
        case "results_unsaved":
            action, buttons = "Each job says what keeps it.", {"See the jobs": link(status="downloading") + "#jobs"}
        case "store_full":
            buttons = {"See the store": link("spending") + "#stores"}
    if error := cause.facts.get("error"):
        buttons |= for_error(link, error, job).buttons
    return Advice(printable(_PageWording().say(cause)), printable(action), buttons)
