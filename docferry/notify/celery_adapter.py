"""All that callbacks and workers use of Celery beyond its documented API. Each part has a test against Celery."""

import re
from typing import Any

from celery import Celery
from celery.exceptions import WorkerLostError

# What a person, an orchestrator or the out-of-memory killer sends. None of these proves anything about the document.
_KILLED_FROM_OUTSIDE = re.compile(r"SIG(KILL|TERM|INT|HUP|QUIT)|exitcode (0|15|241)\b")


class IsolatedApp(Celery):
    """Has no result backend, loads none of an application's settings, and never becomes the current app."""

    # Any setting for this would yield to CELERY_RESULT_BACKEND.
    backend_cls = "disabled"

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        super().__init__(name, set_as_current=False, fixups=[], loader="celery.loaders.app:AppLoader")
        self.config_from_object(config | {"task_publish_retry": False}, force=True)


def pool_pids(pool: Any) -> list[int]:
    return list(pool.info.get("processes", ())) if pool else []


def crash_cause(exception: BaseException) -> str | None:
    """Why a task crashed, or None if its process was killed from outside. Celery says which only in words."""
    if not isinstance(exception, WorkerLostError):
        return f"{type(exception).__name__}."
    return None if _KILLED_FROM_OUTSIDE.search(str(exception)) else str(exception).partition(" Job:")[0]


def task_options(task: Any) -> dict[str, Any]:
    """The options that `apply_async` takes from the task itself."""
    return {"ignore_result": task.ignore_result, **task._get_exec_options()}


def in_place_of(task: Any, request: Any, args: Any, kwargs: Any) -> Any:
    """A signature with the request's id, queue, chain, chord and links, as `retry` makes one. It never expires."""
    return task.signature_from_request(request, args, kwargs).set(expires=None)


def check_arguments(task: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises the TypeError that `apply_async` would."""
    if task.typing and hasattr(task, "__header__"):
        task.__header__(*args, **kwargs)
