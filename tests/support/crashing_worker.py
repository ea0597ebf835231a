"""A real worker whose pool processes die where a document's name says: STEP-WHEN-HOW[-always].pdf.

WHEN is before (the step's first request), after (its last) or written (the ledger has the outcome). HOW is a signal.
"""

import os
import resource
import signal
from pathlib import Path

from docferry.ledger.work import Lease
from docferry.settings import Settings
from docferry.tasks.runner import Runner
from docferry.workers.celery_app import create_worker_app

run_leased, end = Runner._run_leased, Lease._end


def die_if_told(job, when):
    words, done = job.name.removesuffix(".pdf").split("-"), Path(f"died-{job.name}")
    if words[:2] == [job.step, when] and ("always" in words or not done.exists()):
        with done.open("a") as deaths:
            deaths.write(".")
        os.kill(os.getpid(), signal.Signals[words[2]])


def run_leased_or_die(runner, function, account, lease):
    die_if_told(lease.job, "before")
    return run_leased(runner, function, account, lease)


def end_or_die(lease, script, **details):
    die_if_told(lease.job, "after")
    result = end(lease, script, **details)
    die_if_told(lease.job, "written")
    return result


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Runner._run_leased, Lease._end = run_leased_or_die, end_or_die
    create_worker_app(Settings.load()).Worker(concurrency=4, loglevel="INFO", quiet=True, without_mingle=True).start()
