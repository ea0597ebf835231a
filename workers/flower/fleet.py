"""Workers and their queues, counted as docferry counts them and not as Celery does."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from docferry.errors import LedgerUnavailable
from docferry.model.steps import QUEUE_OF
from docferry.workers.flower.steps import pool_and_worker


@dataclass(frozen=True, slots=True)
class Pool:
    """What Celery calls a worker."""

    node: str
    alive: bool
    active: int
    events: Counter[str]
    queues: Sequence[str]

    @property
    def kind(self) -> str:
        return pool_and_worker(self.node)[0]


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    messages: int
    listeners: int

    @property
    def steps(self) -> str:
        return ", ".join(step for step, kind in QUEUE_OF.items() if self.name.endswith(f".{kind}"))


def workers(pools: Iterable[Pool]) -> dict[str, list[Pool]]:
    """By the worker's name, with the live ones first."""
    found: dict[str, list[Pool]] = {}
    for pool in sorted(pools, key=lambda pool: not pool.alive):
        found.setdefault(pool_and_worker(pool.node)[1], []).append(pool)
    return found


def queues_in_use(celery: Celery, pools: Sequence[Pool]) -> list[Queue]:
    """A store's own queue is for the rare result that only that store has, so it is listed only with messages."""
    lengths = queue_lengths(celery, sorted({name for pool in pools for name in pool.queues}))
    listeners = Counter(name for pool in pools if pool.alive for name in pool.queues)
    queues = (Queue(name, length, listeners[name]) for name, length in lengths.items())
    return [queue for queue in queues if queue.messages or (queue.listeners and ".store-" not in queue.name)]


def queue_lengths(celery: Celery, names: Sequence[str]) -> dict[str, int]:
    with celery.connection_for_read() as connection:
        try:
            channel: Any = connection.ensure_connection(max_retries=0).default_channel
            return {name: channel.queue_declare(name).message_count for name in names}
        except OperationalError, RedisError:
            raise LedgerUnavailable("Redis can't be reached.") from None
