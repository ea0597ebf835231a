"""An application whose workflows hold conversions. Run as a script, it is their worker."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from celery import Celery, signals
from kombu.utils.json import register_type

import docferry.canvas  # noqa: F401


class Invoice:
    """A type that docferry's workers have never heard of."""

    def __init__(self, number):
        self.number = number


register_type(Invoice, "invoice", lambda invoice: invoice.number, Invoice)


def make_app(broker, backend, calls_file, **settings):
    app = Celery("library", broker=broker, backend=backend, set_as_current=False)
    app.conf.update(
        task_default_queue="library",
        task_routes={"docferry.canvas.convert": {"queue": "conversions"}},
        task_track_started=True,
        **settings,
    )

    def record(*call):
        with open(calls_file, "a") as calls:
            print(json.dumps(call, default=vars), file=calls)

    @app.task(name="echo", shared=False)
    def echo(value):
        return value

    @app.task(name="index", shared=False)
    def index(result, *more):
        record("index", result, *more)
        return result

    @app.task(name="describe", shared=False)
    def describe(result, *more, **named):
        return repr((more, named))

    @app.task(name="apologise", shared=False)
    def apologise(request, error, traceback):
        record("apologise", error.code)

    return app


def die_once_if_told(task, **_):
    order = Path("die-in-finish")
    if task.name.endswith("finish") and order.exists():
        order.unlink()
        task.backend.mark_as_done = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)


def stop_if_told(sender, **_):
    """Just before a task is sent, until the test has brought something down and says so."""
    order, stopped = Path(f"stop-before-{sender}"), Path("stopped")
    if order.exists():
        order.rename(stopped)
        while stopped.exists():
            time.sleep(0.02)


if __name__ == "__main__":
    signals.task_prerun.connect(die_once_if_told)
    signals.before_task_publish.connect(stop_if_told)
    options = ["--concurrency", "1", "--queues", "library,conversions", "--without-mingle", "--without-gossip"]
    app = make_app(*sys.argv[1:4], worker_lost_wait=0.1, **json.loads(sys.argv[4]))
    app.worker_main(["worker", "--loglevel", "INFO", *options])
