"""The checks behind `docferry doctor`: Redis, the workers, the work, the keys and the store."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from socket import gethostname
from typing import Any

from kombu.exceptions import OperationalError

from docferry.errors import ConfigurationError, DocferryError, LedgerUnavailable
from docferry.files.store import Store
from docferry.ledger import Ledger, checks
from docferry.ledger.split import judge_split
from docferry.local import embedded
from docferry.model.account import DEFAULT_ACCOUNT, SANDBOX
from docferry.model.check import Check
from docferry.model.status import AccountStatus
from docferry.model.store import StoreReport
from docferry.model.text import counted
from docferry.settings import Settings
from docferry.workers import inspection
from docferry.workers.celery_app import App

Reply = Mapping[str, Any]

_RESTART = "Read its log, and restart it."
_SHARE = "Set DOCFERRY_STORE to an s3:// location, or to a folder at the same path on every host, that all may write."


def examine(settings: Settings, patience: float) -> list[Check]:
    """Every check. `patience` is how many seconds the workers have to answer."""
    results: list[Check] = []
    replies: list[Reply] = []
    stores: list[StoreReport] = []
    with ExitStack() as stack:
        question: dict[str, str] = {"store": settings.store_location, "probe": "0" * 16}
        store_fault = None
        try:
            question["probe"] = stack.enter_context(inspection.probe_in(settings.store_location))
        except DocferryError as error:
            store_fault = Check("store", "failed", error.message, _SHARE)
        try:
            stack.enter_context(embedded.services(settings))
            ledger = _open_ledger(settings, stack)
            with ledger.connection.redis() as client:
                results += checks.judge(client.info())
            if not any(result.check == "redis" for result in results):
                results += judge_split(ledger.connection, settings.allow_sentinel_split)
                statuses = list(ledger.reports.status().values())
                stores = ledger.reports.stores() if settings.redis_url else []
                known = {(worker.host, worker.pid) for each in statuses for worker in each.workers}
                replies = _ask(settings, question, known, patience)
                results += _workers(settings, statuses, replies)
                results += _silent(known, replies, checked=True)
                results += _work(statuses)
        except DocferryError as error:
            results.append(_no_redis(error))
    results += _keys(settings, replies)
    if store_fault:
        return [*results, store_fault]
    return [*results, *_store(settings, replies), *map(_room, stores or [Store(settings).report()])]


def examine_host(settings: Settings, patience: float) -> list[Check]:
    """A container's health. It starts nothing, and asks neither the service nor the store."""
    host = gethostname()
    try:
        with ExitStack() as stack:
            ledger = _open_ledger(settings, stack)
            workers = [worker for each in ledger.reports.status().values() for worker in each.workers]
            known = {(host, worker.pid) for worker in workers if worker.host == host}
            replies = _ask(settings, {}, known, patience, host)
    except DocferryError as error:
        return [_no_redis(error)]
    faults = list(_silent(known, replies, checked=False))
    if not replies and not faults:
        faults.append(Check("workers", "failed", f"No worker is alive on {host}.", "Run `docferry worker`."))
    if not known and any(queue.endswith(".control") for reply in replies for queue in reply["queues"]):
        faults.append(Check("workers", "failed", f"The worker on {host} takes no jobs from the ledger.", _RESTART))
    answers = Check("redis", "ok", f"Redis at {ledger.connection.address} answers.")
    return [answers, *(faults or [Check("workers", "ok", f"The worker on {host} is alive.")])]


def _open_ledger(settings: Settings, stack: ExitStack) -> Ledger:
    ledger = Ledger(settings)
    stack.enter_context(closing(ledger.connection))
    return ledger


def _no_redis(error: DocferryError) -> Check:
    return Check("redis", "failed", error.message, "Check DOCFERRY_REDIS_URL, and that Redis is running.")


def _ask(
    settings: Settings, question: dict[str, str], known: set[tuple[str, int]], patience: float, host: str | None = None
) -> list[Reply]:
    """Asks again and again, until every worker that is known of has answered in full."""
    replies: dict[tuple[str, int], Reply] = {}
    deadline = time.monotonic() + patience
    with App(settings) as app, app.connection_for_write() as broker:
        failures: Any = (OperationalError, *broker.connection_errors, *broker.channel_errors)
        while True:
            try:
                broker.ensure_connection(max_retries=0)
                answers = app.control.broadcast(
                    inspection.COMMAND, question, connection=broker, reply=True, timeout=0.5
                )
            except failures as error:
                raise LedgerUnavailable(f"Celery can't use Redis: {error}") from None
            for reply in (reply for answer in answers or [] for reply in answer.values()):
                # An older worker answers with an error or in other words, and so counts as silent.
                if "supervisor" in reply and host in (None, reply["host"]):
                    replies[reply["host"], reply["pid"]] = reply
            if time.monotonic() > deadline or not any(_silent(known, list(replies.values()), bool(question))):
                return list(replies.values())


def _silent(known: set[tuple[str, int]], replies: list[Reply], checked: bool) -> Iterator[Check]:
    """Only a worker's control half is in the ledger, so each half also says how many there should be."""
    hosts = {host for host, _ in known - {(reply["host"], reply["pid"]) for reply in replies}}
    supervisors = Counter((reply["host"], reply["supervisor"], reply["supervised"]) for reply in replies)
    hosts |= {host for (host, _, size), answered in supervisors.items() if answered < size}
    for host in sorted(hosts):
        yield Check("workers", "failed", f"A worker on {host} doesn't answer.", _RESTART)
    for host in sorted({reply["host"] for reply in replies if checked and not reply["checks"]}):
        message = f"A worker on {host} is still waiting for the service or the store."
        yield Check("workers", "failed", message, "Check its network and its mounts, or give a longer --timeout.")


def _workers(settings: Settings, statuses: list[AccountStatus], replies: list[Reply]) -> Iterator[Check]:
    kinds: dict[tuple[str, str], set[str]] = defaultdict(set)
    supervisors: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for reply in replies:
        for account, key, kind in (queue.rsplit(".", 2) for queue in reply["queues"]):
            if not key.startswith("store-"):
                kinds[account, key].add(kind)
            supervisors[account].add((reply["host"], reply["supervisor"]))
    for (account, _), served in sorted(kinds.items()):
        for kind, pool in (("control", "control"), ("download", "transfers")):
            if kind not in served:
                message = f"No worker serves {pool} for account {account}."
                yield Check("workers", "failed", message, f"Run `docferry worker --only {pool}` with the same key.")
    for account, serving in sorted(supervisors.items()):
        hosts = _listed(host for host, _ in serving)
        yield Check("workers", "ok", f"Account {account} has {counted(len(serving), 'worker')}, on {hosts}.")
    waiting = [each for each in statuses if each.unfinished and each.id not in supervisors and not each.workers]
    for each in waiting:
        message = f"Account {each.id} has {counted(each.unfinished, 'unfinished job')} and no worker."
        fix = "Run `docferry worker --sandbox`." if each.service == SANDBOX else "Run `docferry worker` with its key."
        yield Check("workers", "failed", message, fix)
    if replies or waiting or any(each.workers for each in statuses):
        return
    if settings.redis_url is None:
        yield Check("workers", "warning", "No worker is alive.", "Run `docferry up`; `convert` brings its own.")
    else:
        fix = f"Run `docferry worker` with this Redis and the prefix {settings.prefix}."
        yield Check("workers", "failed", "No worker is alive.", fix)


def _work(statuses: list[AccountStatus]) -> Iterator[Check]:
    """What `status` says. It fails where `status --check` does."""
    for each in statuses:
        for cause in each.causes:
            message = f"Account {each.id}: {cause.message}"
            yield Check("work", "failed" if each.held_up_by else "warning", message, cause.action)


def _keys(settings: Settings, replies: list[Reply]) -> Iterator[Check]:
    own = [account for account in settings.accounts_with_keys() if account.base_url]
    tried = [(account.id, "this command", inspection.key_trouble(account)) for account in own]
    for reply in replies:
        keys = reply["checks"]["keys"] if reply["checks"] else {}
        tried += [(account, f"a worker on {reply['host']}", trouble) for account, trouble in keys.items()]
    if not tried and not replies and not settings.sandbox:
        message = "There is no API key here, and no worker that has one."
        yield Check("key", "failed", message, "Set PDFCRAFT_API_KEY where workers run.")
    for account in sorted({account for account, _, _ in tried}):
        if places := [place for each, place, trouble in tried if each == account and not trouble]:
            yield Check("key", "ok", f"The service accepts account {account}'s key from {_listed(places)}.")
    yield from dict.fromkeys(_key_fault(account, place, trouble) for account, place, trouble in tried if trouble)


def _key_fault(account: str, place: str, trouble: Mapping[str, Any]) -> Check:
    if trouble == inspection.UNPROVED:
        message = f"No free request proved account {account}'s key."
        return Check("key", "warning", message, "Submit one job, and look at `docferry status`.")
    name, error = account.partition("@")[0], trouble["error"]
    if error["code"] == ConfigurationError.default_code:
        return Check("key", "failed", f"Account {account} is set up wrongly for {place}.", error["message"])
    stem = "PDFCRAFT_" if name == DEFAULT_ACCOUNT else f"DOCFERRY_ACCOUNTS__{name.upper()}__"
    fixes = {"key": f"Mend {stem}API_KEY there.", "credit": "Top the account up."}
    fix = fixes.get(trouble["scope"], f"Check {stem}BASE_URL and the network there.")
    said = f"{error['message'].rstrip('.')} ({error['code']})"
    return Check("key", "failed", f"Account {account}'s free request from {place} failed: {said}.", fix)


def _store(settings: Settings, replies: list[Reply]) -> list[Check]:
    checked = [reply for reply in replies if reply["checks"]]
    if troubles := sorted({reply["checks"]["store"] for reply in checked} - {None}):
        return [Check("store", "failed", trouble, _SHARE) for trouble in troubles]
    if not checked:
        message = f"{settings.store_location} can be written from here, but no worker has tried it."
        return [Check("store", "warning", message, "Run this again while the workers are alive.")]
    hosts = _listed(reply["host"] for reply in checked)
    return [Check("store", "ok", f"The workers on {hosts} can read and write {settings.store_location}.")]


def _room(store: StoreReport) -> Check:
    if store.trouble:
        fix = "Make room in the store, raise DOCFERRY_KEEP_GB, or let the results that wait there be delivered."
        return Check("room", "failed", f"{store} {store.trouble}", fix)
    return Check("room", "ok", str(store))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
