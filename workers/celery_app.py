"""docferry's own Celery app. An application's Celery settings don't reach it, and it never becomes the current app."""

from collections.abc import Sequence
from typing import Any

import billiard
from celery import Celery
from celery.app.amqp import AMQP
from kombu import Connection, Queue

from docferry.ledger import Ledger
from docferry.ledger.address import RedisAddress
from docferry.model.job import ANYONE
from docferry.model.steps import POOLS
from docferry.notify.celery_adapter import IsolatedApp
from docferry.settings import Settings
from docferry.tasks import chain
from docferry.tasks.runner import Runner
from docferry.workers import inspection, lifecycle
from docferry.workers.kombu_adapter import BrokerConnection

# In the order in which a worker serves them: a paid result before another upload.
QUEUE_KINDS = tuple(kind for kinds in POOLS.values() for kind in kinds)


class _DiscreetConnection(BrokerConnection):
    def info(self) -> Any:
        """A worker's statistics hold this. Celery takes out the broker's password, but not Sentinel's."""
        options = dict(self.transport_options or {})
        options.pop("sentinel_kwargs", None)
        return {**super().info(), "transport_options": options}


class _Amqp(AMQP):
    Connection = _DiscreetConnection


class App(IsolatedApp):
    """Keeps the broker's address out of the configuration, which Flower shows and CELERY_BROKER_URL overrides."""

    amqp_cls = f"{__name__}:_Amqp"

    def __init__(self, settings: Settings) -> None:
        self._broker_url, self._broker_options, tls = RedisAddress.of(settings).broker()
        super().__init__(
            "docferry",
            {
                "broker_transport_options": {
                    "global_keyprefix": f"{settings.prefix}:broker:",
                    "queue_order_strategy": "priority",
                    "priority_steps": [0],
                    # The ledger recovers lost work in seconds, so the broker need not track messages.
                    "ack_emulation": False,
                },
                "broker_use_ssl": tls,
                "broker_connection_retry_on_startup": True,
                "broker_connection_max_retries": None,
                "broker_channel_error_retry": True,
                "task_ignore_result": True,
                "worker_disable_prefetch": True,
                "worker_disable_rate_limits": True,
                "worker_cancel_long_running_tasks_on_connection_loss": False,
                "worker_lost_wait": 1,
                "worker_pool_start_method": "fork",
                "worker_proc_alive_timeout": 30,
                "worker_redirect_stdouts": False,
            },
        )

    def connection_for_read(self, url: str | None = None, **kwargs: Any) -> Connection:
        return super().connection_for_read(self._broker_url, **kwargs | {"transport_options": self._broker_options})

    def connection_for_write(self, url: str | None = None, **kwargs: Any) -> Connection:
        return super().connection_for_write(self._broker_url, **kwargs | {"transport_options": self._broker_options})


def create_worker_app(
    settings: Settings, kinds: Sequence[str] = QUEUE_KINDS, owner: str = ANYONE, siblings: int = 1
) -> Celery:
    """The app of a worker that serves those kinds of queue. One that serves `control` runs a dispatcher too."""
    # On macOS the default is to spawn, which would leave the pool without the tasks that are registered here.
    billiard.set_start_method("fork", force=True)
    app = App(settings)
    runner = Runner(settings, Ledger(settings))
    accounts = runner.accounts.values()
    queues = [chain.queue_name(account, kind) for kind in kinds for account in accounts]
    if "download" in kinds:
        # For results that only this host's store still has.
        queues[:0] = [f"{account.id}.store-{runner.store.id}.download" for account in accounts]
    app.conf.task_queues = [Queue(name) for name in queues]
    chain.register(app, runner)
    inspection.install(app, settings, siblings)
    lifecycle.install(app, settings, runner, kinds, owner)
    return app
