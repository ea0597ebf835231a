"""Whether a Redis can keep the promises. Judged by INFO, since managed services hide CONFIG."""

from collections.abc import Iterator, Mapping
from typing import Any

from docferry.finding import Finding

NO_CLUSTER = Finding(
    "redis", "failed", "Celery has no transport for Redis Cluster.", "Use a single Redis, or Sentinel."
)
_NEARLY_FULL = 0.9


def judge(info: Mapping[str, Any]) -> Iterator[Finding]:
    if info.get("cluster_enabled"):
        yield NO_CLUSTER
    if info.get("redis_mode", info.get("server_mode")) == "sentinel":
        yield Finding("redis", "failed", "This server is a Sentinel.", "Use sentinel://HOST:PORT/MASTER as the URL.")
        return
    if info.get("role") == "slave":
        yield Finding("redis", "failed", "This Redis is a replica.", "Name its master in the URL, or use Sentinel.")
    yield _version(str(info["redis_version"]))
    yield _eviction(info)
    yield _persistence(info)


def _version(version: str) -> Finding:
    if int(version.split(".")[0]) < 7:
        return Finding("version", "failed", f"Redis {version} is too old.", "Use Redis 7 or newer, or Valkey.")
    return Finding("version", "ok", f"Redis {version}.")


def _eviction(info: Mapping[str, Any]) -> Finding:
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        message = f"Redis's maxmemory-policy is {policy}, which can silently delete paid jobs."
        return Finding("eviction", "failed", message, "Set it to noeviction.")
    if info.get("maxmemory") and (share := info["used_memory"] / info["maxmemory"]) > _NEARLY_FULL:
        message = f"Redis uses {share:.0%} of its maxmemory, and refuses new work when it is full."
        return Finding("eviction", "warning", message, "Raise maxmemory, or lower DOCFERRY_RETENTION_DAYS.")
    return Finding("eviction", "ok", "Redis evicts nothing.")


def _persistence(info: Mapping[str, Any]) -> Finding:
    if not info.get("aof_enabled"):
        message = "Redis keeps no log on disk: a restart LOSES EVERY JOB since its last snapshot, if it takes any."
        return Finding("persistence", "warning", message, "Set appendonly yes.")
    if info.get("aof_last_write_status", "ok") != "ok":
        return Finding("persistence", "failed", "Redis can't write its log.", "Make room on its disk.")
    return Finding("persistence", "ok", "Redis keeps a log on disk.")
