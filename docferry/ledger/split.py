"""Whether a master that a network split cuts off stops taking writes before Sentinel promotes another.

If it doesn't, workers on both sides have a ledger that lets them launch, and both pay for the same job.
"""

from contextlib import suppress
from typing import Any

from redis import ResponseError

from docferry.ledger.connection import Connection
from docferry.model.check import Check

_DEFAULT_LAG = 10
# Redis counts a replica's lag in whole seconds, and looks at it once a second.
_SLACK = 2


def judge_split(connection: Connection, allowed: bool) -> list[Check]:
    """Nothing, without Sentinel. `allowed` turns a failure into a warning."""
    if not (master := connection.address.master):
        return []
    with connection.redis() as client:
        replication = client.info("replication")
        # The Sentinel that has just answered is the first in the list.
        watched = client.connection_pool.sentinel_manager.sentinels[0].sentinel_masters()[master]
        config = _config(client)
    down_after = watched["down-after-milliseconds"] / 1000
    # The master and this many replicas are a majority of the servers.
    needed = max((replication["connected_slaves"] + 1) // 2, 1)
    lag = int(config.get("min-replicas-max-lag", _DEFAULT_LAG))

    # INFO has this field only while both min-replicas settings are above 0.
    if "min_slaves_good_slaves" not in replication or int(config.get("min-replicas-to-write", needed)) < needed:
        risk = "The master would go on taking writes when it is cut off"
        fix = f"Set min-replicas-to-write {needed} and min-replicas-max-lag {_DEFAULT_LAG} on it and on every replica"
    elif lag + _SLACK > down_after:
        risk = f"A cut-off master takes writes for up to {lag + _SLACK} s, and is replaced after {down_after:g} s"
        fix = f"Set down-after-milliseconds to {(lag + _SLACK) * 1000} or more on every Sentinel"
        if not config:
            message = f"CONFIG is refused, so min-replicas-max-lag is taken to be {lag}. {risk}."
            return [Check("sentinel", "warning", message, f"{fix}, unless that lag is lower.")]
    else:
        assumed = "" if config else f" CONFIG is refused, so min-replicas-max-lag is taken to be {lag}."
        return [Check("sentinel", "ok", f"A master that is cut off stops taking writes in time.{assumed}")]
    message = f"{risk}, so both sides of a network split could pay for one job."
    if allowed:
        return [Check("sentinel", "warning", message, f"{fix}.")]
    return [Check("sentinel", "failed", message, f"{fix}, or accept that with DOCFERRY_ALLOW_SENTINEL_SPLIT=1.")]


def _config(client: Any) -> dict[str, str]:
    with suppress(ResponseError):
        return dict(client.config_get("min-replicas-*"))
    return {}
