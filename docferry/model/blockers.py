"""What holds work back, and what would lift it. lua/lib/waiting.lua decides which blocker is in a job's way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from docferry.errors import DocferryError
from docferry.model.account import DEFAULT_ACCOUNT, is_rehearsal
from docferry.model.problems import StoredError
from docferry.model.text import counted, duration
from docferry.wording import COMMAND_LINE, Remedy, Wording

MEND_STORAGE = "Mount that place, make room in it, or give the workers' user access to it. Workers keep trying."
MAKE_ROOM = "Raise Redis's maxmemory, or lower DOCFERRY_RETENTION_DAYS."
# Someone has asked for these waits, so they are no fault.
ASKED_FOR = ("paused", "jobs_paused", "tenant_limit")


@dataclass(frozen=True, slots=True)
class Blocker:
    """One that follows from other records, such as a tenant's limit, has only a code, a scope and facts."""

    code: str
    scope: str = "account"  # What it holds: the account, or a kind and an id, such as batch:ID.
    account: str = ""
    since: int = 0
    ends: int | None = None  # When work may try again. Without an end, it lasts until it is lifted.
    tries: int = 0  # How often the work has failed again, which doubles the wait.
    error: StoredError | None = None  # The last failure.
    facts: Mapping[str, Any] = field(default_factory=dict)
    failures: int = 0  # How many documents have failed in its scope since one succeeded.
    evidence: Mapping[str, str] = field(default_factory=dict)  # Some of those documents, each with a narrower scope.
    allows: int | None = None  # After a refusal for want of a slot, how many tasks the service was seen to run.
    probe: str | None = None  # The job that last tried a location that hangs.
    lanes: Sequence[str] = ()  # The lanes of the queue that a batch's pause has taken out of line.

    def lasts(self, now: int) -> bool:
        return self.ends is None or self.ends > now


class Cause:
    """`message` and `action` are given as templates, as an error's message is."""

    def __init__(self, code: str, message: str, action: str, remedy: Remedy | None = None, **facts: Any) -> None:
        self.code, self.template, self.action_template, self.remedy = code, message, action, remedy
        self.facts: Mapping[str, Any] = facts
        self.message, self.action = COMMAND_LINE.say(self), COMMAND_LINE.say(self, action)

    def __str__(self) -> str:
        return f"{self.message} {self.action}"

    def to_dict(self, wording: Wording = COMMAND_LINE) -> dict[str, str]:
        return {"code": self.code, "message": wording.say(self), "action": wording.say(self, self.action_template)}


class _Words(NamedTuple):
    message: str
    action: str
    # Whether `resume` lifts it, of whatever it holds.
    resumable: bool = False


_WORDS = {
    "paused": _Words("The account was paused by hand", "To go on: `$remedy`", True),
    "jobs_paused": _Words("The $kind is paused", "To go on: `$remedy`", True),
    "tenant_limit": _Words("Its tenant has reached max_running, which is $limit", "It starts when another has ended."),
    "no_worker": _Words("No worker is alive for this account", "Run `docferry worker$sandbox`."),
    "abandoned": _Words(
        "The `convert` of $kind $subject has gone, so nothing more is spent on it",
        "Run it again, cancel it, or hand it to the workers: `$remedy`",
        True,
    ),
    "reconciling": _Words(
        "Reconciling the ledger with the service's lists, so that nothing is paid for twice",
        "Launches begin when it ends.",
    ),
    "key_refused": _Words(
        "The service refuses the API key of a worker$on_host", "Mend ${setting}API_KEY. No job has failed."
    ),
    "no_credit": _Words("The account is out of credit", "Top it up; work then resumes."),
    "rate_limited": _Words("The service asked for a pause", "It ends in $wait."),
    "slots_refused": _Words("The service has refused a launch for want of a slot", "Another is tried within $wait."),
    "service_unreachable": _Words(
        "The service's lists can't be read at $service", "Check ${setting}BASE_URL and the network."
    ),
    "service_failing": _Words("New jobs $whose are held back, because requests keep failing", "One is tried in $wait."),
    "tasks_failing": _Words(
        "Launches $whose are held back, because $failures tasks in a row have failed",
        "One is tried in $wait, and a success resumes the rest. If the documents were at fault: `$remedy`",
        True,
    ),
    "backed_up": _Words("Many earlier jobs of its batch or folder are waiting", "It starts when fewer are."),
    "results_unsaved": _Words(
        "Launches have stopped until $unsaved can be saved", "See `docferry jobs --status downloading`."
    ),
    "store_full": _Words(
        "Launches have stopped. $trouble",
        "Make room in DOCFERRY_STORE, or let the results that wait there be delivered.",
    ),
    "redis_full": _Words(
        "Redis is full, so submits are refused and nothing is launched. Paid results are still collected", MAKE_ROOM
    ),
}
_WHOSE = {"account": "of this account", "tenant": "of one tenant", "batch": "of batch"}


def explain(blocker: Blocker, account_id: str, now: int, code: str | None = None) -> Cause:
    """With the error that led to it, if one did. `code` is a closer name for it."""
    message, action, remedy, facts = _in_words(blocker, account_id, now)
    if error := blocker.error:
        message, facts = f"{message}: $error ($error_code)", facts | {"error": error, "error_code": error.code}
    return Cause(code or blocker.code, f"{message}.", action, remedy, **facts)


def trouble_of(own: DocferryError | None, blocker: Blocker | None, account_id: str, now: int) -> DocferryError | None:
    """Why the job waits, in one error. It quotes no other job's failure, which may be another tenant's."""
    if blocker and blocker.code == "location_hangs":
        return blocker.error
    # What its own step has met will still be there when a worker comes.
    if not blocker or (own and blocker.code in ("no_worker", "abandoned")):
        return own
    message, action, remedy, facts = _in_words(blocker, account_id, now)
    return DocferryError(f"{message}. {action}", code=blocker.code, retryable=True, facts=facts, remedy=remedy)


def _in_words(blocker: Blocker, account_id: str, now: int) -> tuple[str, str, Remedy | None, dict[str, Any]]:
    (kind, _, subject), name = blocker.scope.partition(":"), account_id.partition("@")[0]
    # A part's job is known to people by the id of the whole.
    subject = subject.partition("-")[0]
    sandbox, whose = " --sandbox" * is_rehearsal(account_id), _WHOSE.get(kind, "")
    facts = {
        **blocker.facts,
        "on_host": f" on host {host}" if (host := blocker.facts.get("host")) else "",
        "kind": kind,
        "subject": subject,
        "whose": f"{whose} {subject}" if kind == "batch" else whose if subject else _WHOSE["account"],
        "wait": duration(max((blocker.ends or now) - now, 0) / 1000),
        "failures": f"{blocker.failures:,}",
        "unsaved": counted(blocker.facts.get("unsaved", 0), "paid result"),
        "trouble": blocker.facts.get("trouble", "").rstrip("."),
        "account": name,
        "account_id": account_id,
        "account_options": f" --account {name}" * (name != DEFAULT_ACCOUNT) + sandbox,
        "sandbox": sandbox,
        "setting": "PDFCRAFT_" if name == DEFAULT_ACCOUNT else f"DOCFERRY_ACCOUNTS__{name.upper()}__",
    }
    if kind in ("job", "batch"):
        facts[kind] = subject
    message, action, resumable = _WORDS[blocker.code]
    remedy: Remedy = "resume_job" if kind == "job" else "resume_batch" if kind == "batch" else "resume_account"
    return message, action, remedy if resumable else None, facts
