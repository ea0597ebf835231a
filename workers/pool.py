"""One of a supervisor's Celery workers, with the pool of processes that serves one kind of step."""

import os
import signal
import sys
import warnings
from socket import gethostname
from typing import Any

from celery.apps.worker import Worker

from docferry.local.processes import follow_parent
from docferry.model.steps import POOLS
from docferry.monitoring import tracing
from docferry.settings import Settings
from docferry.workers.celery_app import create_worker_app
from docferry.workers.supervisor import STOP_SECONDS, PoolOptions


class _SupervisedWorker(Worker):
    def install_platform_tweaks(self, worker: Any) -> None:
        """On SIGHUP Celery would run `sys.argv` again, beyond the supervisor's reach. This stops, and is replaced."""
        super().install_platform_tweaks(worker)
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))


def serve(settings: Settings, options: PoolOptions) -> None:
    follow_parent(STOP_SECONDS)
    # Celery's advice against running as root, which containers and CI do, would open every log.
    os.environ["C_FORCE_ROOT"] = "1"
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    # Logs go to standard error. Standard output has only Celery's remarks on shutting down.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    app = create_worker_app(settings, POOLS[options.name], options.owner, options.siblings)
    app.set_current()
    worker = _SupervisedWorker(
        app=app,
        hostname=f"{options.name}-{os.getppid()}@{gethostname()}",
        concurrency=options.size,
        loglevel=options.log_level,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    try:
        worker.start()
    finally:
        tracing.flush()
    sys.exit(worker.exitcode)
