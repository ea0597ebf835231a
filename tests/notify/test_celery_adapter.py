"""Each of these fails if Celery changes what the adapter relies on."""

import subprocess
import sys

import pytest
from celery import Celery, current_app
from celery.backends.base import DisabledBackend

from docferry.notify.celery_adapter import IsolatedApp, check_arguments, task_options
from tests.support.waiting import PATIENCE

# In a process of its own, since a pool forks and sets signal handlers.
POOL = """
import os, queue, signal, billiard
from celery.concurrency.prefork import TaskPool
from docferry.notify.celery_adapter import IsolatedApp, crash_cause, pool_pids

billiard.set_start_method("fork", force=True)
pool = TaskPool(1, app=(app := IsolatedApp("pool", {})), initargs=(app, "pool"), lost_worker_timeout=0.1)
pool.start()
print(pool_pids(pool) == [pool.apply_async(os.getpid).get()], flush=True)
failures = queue.Queue()
for function, argument in ((signal.raise_signal, signal.SIGKILL), (os._exit, 3)):
    pool.apply_async(function, [argument], error_callback=failures.put)
    print(crash_cause(failures.get().exception.exc), flush=True)
pool.terminate()
"""


@pytest.fixture
def task():
    with Celery(set_as_current=False) as app:

        @app.task(serializer="pickle", ignore_result=True, shared=False, lazy=False)
        def done(job_id):
            pass

        yield done


def test_the_environment_gives_an_isolated_app_no_backend_and_no_settings(monkeypatch):
    for name in ("CELERY_RESULT_BACKEND", "CELERY_CONFIG_MODULE", "CELERY_LOADER", "DJANGO_SETTINGS_MODULE"):
        monkeypatch.setenv(name, "no.such.module")
    with IsolatedApp("isolated", {"task_protocol": 1}) as app:
        assert (type(app.backend), app.conf.task_protocol) == (DisabledBackend, 1)
        assert current_app.main != "isolated"


def test_a_tasks_own_options_are_found(task):
    assert task_options(task).items() >= {"serializer": "pickle", "ignore_result": True}.items()


def test_arguments_are_checked_against_the_task(task):
    check_arguments(task, ("job",), {})
    with pytest.raises(TypeError, match="extra"):
        check_arguments(task, ("job",), {"extra": 1})


def test_a_pool_names_its_processes_and_tells_a_crash_from_a_kill():
    run = subprocess.run([sys.executable, "-c", POOL], capture_output=True, text=True, timeout=PATIENCE)
    assert run.stdout.splitlines() == ["True", "None", "Worker exited prematurely: exitcode 3"], run.stderr
