"""Reads a bounded sample of an account's records, from which model/status.py says how the account stands."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from docferry.ledger.connection import Connection, decode
from docferry.model.blockers import Blocker
from docferry.model.job import INCOMPLETE, JobRecord, Status
from docferry.model.records import AccountOverview, AccountRecord, Backlog, DeliverySince, JobSince, Outlook

_SHOWN, _READ, _HOUR = 20, 200, 3_600_000
_UNLAUNCHED = [f"{kind}:{status}" for kind in ("jobs", "parts") for status in ("queued", "staging", "ready")]
_KINDS = ("webhook", "callback", "refund", "delete")


def read_overview(
    connection: Connection,
    account: AccountRecord,
    outlooks: Callable[[Sequence[str]], Iterable[Outlook]],
    history: bool,
) -> AccountOverview:
    ready = connection.run("client/ready", account=account.id)
    now = ready["now"]
    index = _read_indexes(connection, account.id, now, history)
    conversions = connection.records(dict, f"account:{account.id}:conversion", sorted(index["tokens"]))
    leaders = {each["leader"]: each.get("launched", now) for each in conversions if each and "leader" in each}
    ends = [job_id for end in ("oldest", "newest") for name in _UNLAUNCHED for job_id in index[end, name]]
    ids = list({*leaders, *ends, *index["due"], *index["troubled"]})
    jobs = {job.id: job for job in connection.records(JobRecord, "job", ids) if job and not job.status.finished}
    ends = [job_id for job_id in dict.fromkeys(ends) if job_id in jobs]
    names = [name.partition(":blocker:")[2] for name in index["blockers"]]
    blockers = list(
        filter(None, connection.records(Blocker, f"account:{account.id}:blocker", ["paused:account", *names]))
    )
    if ready.get("blocker", {}).get("code") in ("store_full", "results_unsaved"):
        blockers.append(decode(Blocker, ready["blocker"]))
    # Workers note a full Redis too, but there may be none.
    if connection.is_full():
        blockers = [Blocker("redis_full"), *(each for each in blockers if each.code != "redis_full")]
    return AccountOverview(
        now,
        account,
        ready.get("epoch"),
        counts={str(status): index[status] for status in Status},
        blockers=blockers,
        holders=[JobSince(jobs[job_id], since) for job_id, since in leaders.items() if job_id in jobs],
        unlaunched=[(jobs[job_id], each.blocker) for job_id, each in zip(ends, outlooks(ends), strict=True)],
        stepping=[jobs[job_id] for job_id in index["due"] if job_id in jobs and jobs[job_id].step],
        troubled=list(_shown(jobs[job_id] for job_id in index["troubled"] if job_id in jobs)),
        troubled_count=index["troubled_count"],
        incomplete=index["incomplete"],
        passed={queue: int(at) for queue, at in index["passed"].items()},
        samples=list(map(float, index["samples"])),
        history=list(map(json.loads, index.get("history", ()))),
        backlogs={kind: _backlog(connection, kind, index) for kind in _KINDS} | {"erasure": _erasures(account, index)},
    )


def _read_indexes(connection: Connection, account_id: str, now: int, history: bool) -> dict[Any, Any]:
    """In one round trip. A full Redis would refuse a transaction."""
    own = f"{connection.prefix}account:{account_id}:"
    commands: dict[Any, tuple[Any, ...]] = {
        "tokens": ("SMEMBERS", f"{own}tokens"),
        "due": ("ZRANGE", f"{own}due", 0, _READ // 2),
        "troubled": ("ZRANGE", f"{own}troubled", 0, _READ - 1),
        "troubled_count": ("ZCARD", f"{own}troubled"),
        "blockers": ("ZRANGE", f"{own}blockers", "+inf", 0, "BYSCORE", "REV", "LIMIT", 0, _READ),
        "incomplete": ("ZCARD", f"{own}warning:{INCOMPLETE}"),
        "passed": ("HGETALL", f"{own}passed"),
        "samples": ("LRANGE", f"{own}samples", 0, -1),
        "erasures": ("ZCARD", f"{connection.prefix}erasures"),
        "oldest erasure": ("ZRANGE", f"{connection.prefix}erasures", 0, 0, "WITHSCORES"),
        **({"history": ("LRANGE", f"{own}history", 0, -1)} if history else {}),
        **{status: ("ZCARD", f"{own}jobs:{status}") for status in Status},
    }
    for index in _UNLAUNCHED:
        commands["oldest", index] = ("ZRANGE", own + index, 0, 0)
        commands["newest", index] = ("ZRANGE", own + index, -1, -1)
    for kind in _KINDS:
        commands["owed", kind] = ("ZCARD", f"{own}{kind}s:pending")
        commands["oldest", kind] = ("ZRANGE", f"{own}{kind}s:pending", 0, 0, "WITHSCORES")
        commands["given up", kind] = ("ZCOUNT", f"{own}{kind}s:failed", now - _HOUR, "+inf")
        commands["newest", kind] = ("ZRANGE", f"{own}{kind}s:failed", -1, -1, "WITHSCORES")
    with connection.redis() as client, client.pipeline(transaction=False) as reads:
        for command in commands.values():
            reads.execute_command(*command)
        return dict(zip(commands, reads.execute(), strict=True))


def _shown(troubled: Iterable[JobRecord]) -> Iterator[JobRecord]:
    """Beyond the first few, one for each further output folder, so that one broken folder doesn't hide another."""
    folders: set[str] = set()
    for number, job in enumerate(troubled):
        if number < _SHOWN or (job.out not in folders and len(folders) < 2 * _SHOWN):
            yield job
        folders.add(job.out)


def _backlog(connection: Connection, kind: str, index: dict[Any, Any]) -> Backlog:
    def describe(found: list[str]) -> DeliverySince | None:
        for item in filter(None, connection.records(dict, "errand", found[:1])):
            detail = (item.get("log") or [{}])[-1].get("detail", "")
            return DeliverySince(item["id"], item["subject"], item["attempts"], int(found[1]), detail)
        return None

    given_up = index["given up", kind]
    last_given_up = describe(index["newest", kind]) if given_up else None
    return Backlog(index["owed", kind], given_up, describe(index["oldest", kind]), last_given_up)


def _erasures(account: AccountRecord, index: dict[Any, Any]) -> Backlog:
    """Accounts share their stores, so all that is owed shows under the account of the oldest."""
    if not (found := index["oldest erasure"]) or (files := json.loads(found[0]))["account"] != account.id:
        return Backlog()
    name, place = files.get("job", files["conversion"]), files.get("source") or files.get("folder")
    detail = f"It has files in {place.rpartition('/')[0]}." if place else ""
    # Whoever erased the record made the first attempt.
    return Backlog(index["erasures"], oldest=DeliverySince(name, name, 1, int(found[1]), detail))
