"""What a step says of its own progress: that bytes have moved, or that a call has returned."""

import time
from typing import IO

_CHUNK = 2**20

#: When this process last reported, on the monotonic clock.
reported_at = 0.0


def report(*_: object) -> None:
    """It takes any arguments, so that it can be a library's callback."""
    global reported_at
    reported_at = time.monotonic()


def copy(source: IO[bytes], target: IO[bytes]) -> None:
    while chunk := source.read(_CHUNK):
        target.write(chunk)
        report()
