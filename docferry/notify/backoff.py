"""How long a webhook or a callback waits between attempts."""

import random

from docferry.ledger.outbox import OutboxItem


def backoff(item: OutboxItem, longest: float) -> float:
    """A second, doubled for each earlier attempt. Jitter keeps items that failed together from returning together."""
    return min(2.0 ** min(item.attempts, 32), longest) * random.uniform(0.75, 1)
