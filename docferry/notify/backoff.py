"""How long an errand rests between attempts."""

import random

from docferry.ledger.errands import Errand


def backoff(errand: Errand, longest: float) -> float:
    """A second, doubled for each earlier attempt. Jitter keeps errands that failed together from returning together."""
    return min(2.0 ** min(errand.attempts, 32), longest) * random.uniform(0.75, 1)
