"""What a step says of its own progress: that bytes have moved, or that a call has returned."""

import time
from collections.abc import Iterator
from typing import IO

_CHUNK = 2**18

#: When this process last reported, on the monotonic clock.
reported_at = 0.0


def report(*_: object) -> None:
    """It takes any arguments, so that it can be a library's callback."""
    global reported_at
    reported_at = time.monotonic()


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        report()
        yield chunk


def copy(source: IO[bytes], target: IO[bytes]) -> None:
    for chunk in chunks(source):
        target.write(chunk)
