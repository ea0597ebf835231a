"""One Celery worker of a supervisor: `python -m docferry.workers POOL CONCURRENCY OWNER LOG_LEVEL`."""

import os
import sys
from socket import gethostname

from docferry.local.processes import follow_parent
from docferry.model.steps import POOLS
from docferry.settings import Settings
from docferry.workers.celery_app import create_worker_app
from docferry.workers.supervisor import STOP_SECONDS


def main(pool: str, concurrency: str, owner: str, log_level: str) -> None:
    follow_parent(STOP_SECONDS)
    # Celery's advice against running as root, which containers and CI do, would open every log.
    os.environ["C_FORCE_ROOT"] = "1"
    app = create_worker_app(Settings.load(), POOLS[pool], owner)
    app.set_current()
    worker = app.Worker(
        hostname=f"{pool}-{os.getppid()}@{gethostname()}",
        concurrency=int(concurrency),
        loglevel=log_level,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    sys.exit(worker.exitcode)


if __name__ == "__main__":
    main(*sys.argv[1:])
