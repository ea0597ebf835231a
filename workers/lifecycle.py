"""What happens as a Celery worker starts, loses a pool process, and stops."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from celery import Celery, bootsteps, signals
from celery.exceptions import OperationalError, Reject

from docferry.errors import DocferryError
from docferry.monitoring import logs, tracing
from docferry.notify.celery_adapter import crash_cause, pool_pids
from docferry.settings import Settings
from docferry.tasks.keeper import INTERRUPT
from docferry.tasks.runner import Runner
from docferry.workers.dispatcher import Dispatcher
from docferry.workers.housekeeping import Housekeeping
from docferry.workers.loop import Loop
from docferry.workers.outbox import OutboxRunner
from docferry.workers.preflight import check_server, check_versions
from docferry.workers.preload import preload

log = logging.getLogger("docferry.worker")

# Long enough for a launch to get its answer, and short enough for any rolling restart.
GRACE_SECONDS = 1.0


def install(app: Celery, settings: Settings, runner: Runner, kinds: Sequence[str], owner: str) -> None:
    loops: list[Loop] = []
    if "control" in kinds:
        loops += [Dispatcher(app, runner, owner), OutboxRunner(settings, runner)]
    if "download" in kinds:
        loops.append(Housekeeping(settings, runner.ledger, list(runner.accounts)))

    class Docferry(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def __init__(self, worker: Any, **options: Any) -> None:
            try:
                check_versions()
                for warning in check_server(settings):
                    log.warning("%s", warning)
                tracing.prepare()
                preload()
                for account in runner.accounts.values():
                    # A provider that can't be set up stops the worker, and not each job.
                    runner.connect(account)
            except DocferryError as error:
                raise SystemExit(f"docferry: {error}") from None

        def start(self, worker: Any) -> None:
            for loop in loops:
                loop.start()

        def close(self, worker: Any) -> None:
            threading.Thread(target=_interrupt_steps, args=(pool_pids(worker.pool),), daemon=True).start()
            for loop in loops:
                loop.stop()

    def report_crash(sender: Any, exception: BaseException, args: list[Any], **details: Any) -> None:
        # Celery also fails a task whose chain it can't continue. That is only a lost message.
        if sender.app is not app or isinstance(exception, OperationalError | Reject):
            return
        cause = crash_cause(exception)
        with suppress(DocferryError):
            runner.ledger.work.crashed(args[0]["job"], args[0]["fence"], sender.name.rpartition(".")[2], cause)

    app.steps["worker"].add(Docferry)
    signals.task_failure.connect(report_crash, weak=False)
    signals.worker_process_init.connect(lambda **details: runner.enter_pool_process(), weak=False)
    signals.worker_process_shutdown.connect(lambda **details: tracing.flush(), weak=False)
    signals.setup_logging.connect(lambda loglevel, **details: logs.configure(settings, loglevel), weak=False)


def _interrupt_steps(pids: list[int]) -> None:
    """Celery would wait for a transfer to end. An interrupted step hands its job straight to another worker."""
    while pids:
        time.sleep(GRACE_SECONDS)
        for pid in list(pids):
            try:
                os.kill(pid, INTERRUPT)
            except ProcessLookupError:
                pids.remove(pid)
