"""Whether a Redis can keep the promises. Judged by INFO, since managed services hide CONFIG."""

from collections.abc import Iterator, Mapping
from typing import Any

from docferry.model.blockers import MAKE_ROOM
from docferry.model.check import Check

NO_CLUSTER = Check("redis", "failed", "Celery has no transport for Redis Cluster.", "Use a single Redis, or Sentinel.")
_NEARLY_FULL = 0.9


def judge(info: Mapping[str, Any]) -> Iterator[Check]:
    if info.get("cluster_enabled"):
        yield NO_CLUSTER
    if info.get("redis_mode", info.get("server_mode")) == "sentinel":
        yield Check("redis", "failed", "This server is a Sentinel.", "Use sentinel://HOST:PORT/MASTER as the URL.")
        return
    if info.get("role") == "slave":
        yield Check("redis", "failed", "This Redis is a replica.", "Name its master in the URL, or use Sentinel.")
    yield _version(str(info["redis_version"]))
    yield _eviction(info)
    yield _persistence(info)


def _version(version: str) -> Check:
    if int(version.split(".")[0]) < 7:
        return Check("version", "failed", f"Redis {version} is too old.", "Use Redis 7 or newer, or Valkey.")
    return Check("version", "ok", f"Redis {version}.")


def _eviction(info: Mapping[str, Any]) -> Check:
    policy = info.get("maxmemory_policy", "noeviction")
    # The volatile policies evict only keys that expire, and no key of the ledger does.
    if policy != "noeviction" and not policy.startswith("volatile-"):
        message = f"Redis's maxmemory-policy is {policy}, which can silently delete paid jobs."
        return Check("eviction", "failed", message, "Set it to noeviction.")
    if info.get("maxmemory") and (share := info["used_memory"] / info["maxmemory"]) > _NEARLY_FULL:
        message = f"Redis uses {share:.0%} of its maxmemory, and refuses new work when it is full."
        return Check("eviction", "warning", message, MAKE_ROOM)
    return Check("eviction", "ok", "Redis evicts nothing of the ledger.")


def _persistence(info: Mapping[str, Any]) -> Check:
    if not info.get("aof_enabled"):
        message = "Redis keeps no log on disk: a restart LOSES EVERY JOB since its last snapshot, if it takes any."
        return Check("persistence", "warning", message, "Set appendonly yes.")
    if info.get("aof_last_write_status", "ok") != "ok":
        return Check("persistence", "failed", "Redis can't write its log.", "Make room on its disk.")
    return Check("persistence", "ok", "Redis keeps a log on disk.")
