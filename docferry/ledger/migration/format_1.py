"""From format 1 to format 2, which has payment records, errors as facts, a queue for each receiver and shared parts."""

import hashlib
import json
import re
from itertools import batched
from urllib.parse import urlsplit

from docferry.ledger.migration.part import Part, Record, conversion_name, each_key
from docferry.model.job import FINISHED

_LAUNCHED = ("running", "succeeded", "failed", "gone")
_OBSOLETE = re.compile(r"batch:.*:(entries|open|missing)|account:[^:]+:(undelivered|lanes?|resting|gated):.*")
_FAILED_EARLIER = re.compile(r"Not run again, since it failed earlier: (.*) To try again: docferry retry", re.DOTALL)
_ENTRIES_PER_PART, _ENTRIES_AT_ONCE = 32, 2048


def _errors(job: Record) -> Record:
    """Format 1 wrote paths and commands into its messages, where no interface could put them into its own words."""
    for error in filter(None, [job.get("error"), job.get("trouble"), *job.get("warnings", ())]):
        if "message" not in error or "facts" in error:
            continue
        if earlier := _FAILED_EARLIER.match(error["message"]):
            error["message"], job["failed_earlier"] = earlier[1], True
        if error["code"] in ("result_expired", "other_key"):
            del error["message"]
            error["facts"] = {"job": job.get("id"), "pages": job.get("pages")}
            continue
        error["facts"] = {}
        for name, path in {"source_path": job["source"], "out_path": "out" in job and f"{job['out']}/"}.items():
            if path and "/" in path and path in error["message"]:
                error["message"], error["facts"][name] = error["message"].replace(path, f"${{{name}}}"), path
    return job


def _conversion(part: Part, name: str) -> None:
    if not (conversion := part.get(name)) or "paid_generation" in conversion:
        return
    generation, is_launched = conversion["generation"], conversion["state"] in _LAUNCHED
    conversion["inconclusive"] = conversion.get("error", {}).get("code") == "assumption_contradicted" or None
    if is_launched:
        # One without a key came from a receipt or a list, and its `ended` is only when the ledger heard of it.
        paid_at = conversion.get("launched") or ("key" in conversion and conversion.get("ended")) or 0
        conversion |= {"paid_generation": generation, "paid_at": paid_at}
    elif generation > 1:
        conversion |= {"paid_generation": generation - 1, "paid_at": 0}
    if copy := conversion.pop("copy", None):
        # A copy outlived its generation, so it vouches only for the first.
        conversion |= {"delivered": (generation == 1 and is_launched) or None, "output": copy["location"]}


def _was_retried(job: Record) -> bool:
    ends = sum(event in FINISHED for _, event in job.get("timeline", ()))
    return ends > (job["status"] in FINISHED) or "retries" in job


def _record_payments(part: Part, job: Record, conversion: Record) -> None:
    """Oldest first, so a conversion's payments have consecutive numbers and it keeps the last."""
    job = part.get(f"job:{conversion.get('payer') or conversion.get('leader')}") or job

    def record(generation: int, at: int | None, is_own: bool, failed: bool) -> None:
        conversion["payment"] = part.records["sequence"] = part.get("sequence") + 1
        payment = {"conversion": conversion["id"], "generation": generation, "account": job["account"]}
        payment |= {"pages": job["pages"], "at": at or job["created"], "failed": failed or None}
        payment["remote_id"] = conversion.get("remote_id") if generation == conversion["generation"] else None
        if is_own:
            payment |= {"budget": job.get("budget"), "refund": job.get("refund") if failed else None}
            job.update(charged=job.get("charged", 0) + job["pages"], charged_at=payment["at"])
        part.records[f"payment:{conversion['payment']}"] = payment

    failed, retried, last = conversion["state"] == "failed", _was_retried(job), conversion["generation"]
    # Of an earlier generation, format 1 kept only what a retried job remembers.
    for generation in range(1, last):
        refunded = "refund" in job and not failed and generation == last - 1
        record(generation, None, retried, retried and (refunded or "retries" in job))
    # Billed with no payer: a launch abandoned in doubt, a receipt's (no key), or a task that expired unlaunched.
    has_started = "launched" in conversion or conversion["state"] != "gone"
    if (payer := conversion.pop("payer", None)) or (conversion.get("billed") and "key" in conversion and has_started):
        record(last, conversion.get("paid_at"), payer in (None, job["id"]), failed)


def _adopt(part: Part, job: Record) -> None:
    """A job that was already there, or was often repeated, may be all that the ledger has of a payment."""
    known = part.conversion_of(job) or {}
    if "paid_generation" not in known and not known.keys() & {"unanswered", "doubt_ends"}:
        task = {"generation": 1, "state": "succeeded", "remote_id": job["remote_id"], "ended": part.now}
        paid = {"paid_generation": 1, "paid_at": 0, "billed": True, "output": job.get("output")}
        part.records[conversion_name(job)] = {"id": job["conversion"], "account": job["account"]} | task | paid


def _job(part: Part, name: str) -> None:
    job = _errors(part.get(name))
    # Format 1 ranked jobs by their arrival alone. Mending queues them anew.
    job |= {"rank": None, "restarts_when_submitted": None, "receipt": None}
    job["upload"] = bool(re.search(r"/sources/[0-9a-f]{32}\Z", job["source"])) or None
    job["pay_again"] = (job.get("may_pay") and job["status"] not in FINISHED and _was_retried(job)) or None
    job["brokers"] = sorted({_hold_broker(part, callback, name) for callback in job.get("callbacks", ())}) or None
    if job["status"] == "succeeded" and "remote_id" in job:
        _adopt(part, job)
    if not (conversion := part.conversion_of(job)):
        return
    conversion["uploads_only"] = bool(job["upload"]) and conversion.get("uploads_only", True)
    if job["status"] == "succeeded" and job.get("remote_id") == conversion.get("remote_id"):
        conversion["delivered"] = True
    # Where one request's result lay is not for another to be told.
    if "temporary_out" in job and conversion.get("output") == job.get("output"):
        conversion["output"] = None
    if "payment" not in conversion:
        _record_payments(part, job, conversion)
    if conversion.get("leader") == job["id"] and conversion.keys() & {"unanswered", "doubt_ends"}:
        conversion["start_timeout"] = conversion.get("start_timeout") if "deadline" in job else False


def _hold_broker(part: Part, callback: str, user: str) -> str:
    broker = callback.removesuffix('"}').rpartition('"')[2]
    part.commands.append(["SADD", f"secret_users:{broker}", user])
    return broker


def _item(part: Part, name: str) -> None:
    """Format 1 had one queue for all receivers, kept callbacks out of the delivery log, and named no account."""
    item = part.get(name)
    job, snapshot = part.get(f"job:{item['subject']}"), json.loads(item.get("snapshot", "{}"))
    if "account" not in item:
        # Its subject may be gone by now.
        account = item["line"].partition("refund:")[2] or (snapshot or job or {}).get("account")
        item["account"] = account or min(part.redis.smembers(f"{part.prefix}accounts"))
    if item["kind"] == "webhook":
        host = urlsplit(item["target"]).netloc.rpartition("@")[2]
        item["line"] = f"webhook:{_short_hash(host.lower())}"
        item["snapshot"] = json.dumps(_errors(snapshot) if item["event"] == "job" else snapshot, ensure_ascii=False)
    elif item["kind"] == "callback" and "ending" not in item:
        item |= {"line": f"callback:{_hold_broker(part, item['target'], name)}", "event": "job"}
        item["ending"] = job["status"] if job and job["status"] in FINISHED else "ended"
        if job:
            job["deliveries"] = [*job.get("deliveries", ()), item["id"]]
    elif item["kind"] == "refund" and "payment" not in item and job:
        _name_payment(part, item, part.conversion_of(job) or {})


def _name_payment(part: Part, refund: Record, conversion: Record) -> None:
    """A retry may have bought the next generation by the time that a refund is sent."""
    if last := part.get(f"payment:{conversion.get('payment')}"):
        is_earlier = refund["target"] != conversion.get("remote_id") and last["generation"] == conversion["generation"]
        if not (is_earlier and last["generation"] == 1):
            refund["payment"] = conversion["payment"] - is_earlier
            part.get(f"payment:{refund['payment']}").update(failed=True, refund="available")


def _entries(part: Part, name: str) -> bool:
    """Format 1 gave each batch a list of its own."""
    if not (batch := part.get(name.removesuffix(":entries"))):
        return False
    done = batch.get("total", 0)
    entries = part.redis.lrange(part.prefix + name, done, done + _ENTRIES_AT_ONCE - 1)
    worded = (json.dumps(_errors(json.loads(each)), ensure_ascii=False) if each[0] == "{" else each for each in entries)
    for chunk in batched(worded, _ENTRIES_PER_PART, strict=False):
        part_id = _short_hash("\n".join(chunk))
        part.records[f"part:{part_id}"] = {"id": part_id, "entries": chunk}
        batch["parts"] = batch.get("parts", "") + part_id
    batch["total"] = done + len(entries)
    return bool(entries)


def _short_hash(text: str) -> str:
    return hashlib.sha1(text.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()[:16]


def _leftovers(part: Part, name: str) -> None:
    if _OBSOLETE.fullmatch(name):
        part.commands.append(["UNLINK", name])
    for broker in part.redis.hkeys(part.prefix + name) if name == "secrets" else ():
        if not part.redis.exists(f"{part.prefix}secret_users:{broker}"):
            part.commands.append(["HDEL", name, broker])


PASSES = (
    each_key("account:*:conversion:*", _conversion),
    each_key("job:*", _job),
    each_key("errand:*", _item),
    each_key("batch:*:entries", _entries, are_records=False),
    each_key("*", _leftovers, are_records=False),
)
