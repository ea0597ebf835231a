"""All that callbacks and workers use of Celery beyond its documented API. Each part has a test against Celery."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import Celery
from celery.exceptions import WorkerLostError
from kombu.utils.functional import maybe_list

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


def send_followers_with(task: Any, options: dict[str, Any]) -> None:
    """Adds options to whatever Celery sends when the running task succeeds. A chain is stored last task first."""
    request = task.request
    for follower in (*(request.callbacks or ()), *(request.chain or ())[-1:]):
        follower["options"] |= options
    if request.chord:
        # From a body's own retry policy, the Redis backend would work out how long to keep other workers off it.
        body = request.chord = task.app.signature(request.chord)
        body.delay = lambda *args: body.apply_async(args, **options)


def is_in_chord(request: Any) -> bool:
    """Whether a chord counts the request's task, or the end of its chain."""
    return bool(request.chord) or any(each["options"].get("chord") for each in request.chain or ())


def on_revoke(listener: Callable[[list[str], dict[str, Any]], object]) -> None:
    """Has a worker report the ids or stamps that it is to revoke. Celery's signal covers only the tasks it holds."""
    from celery.worker.control import Panel

    def report(command: Any, state: Any, **arguments: Any) -> Any:
        stamps = arguments.get("headers", {})
        stamps = stamps if isinstance(stamps, dict) else dict(each.split("=")[:2] for each in stamps)
        listener([str(each) for each in maybe_list(arguments.get("task_id")) or ()], stamps)
        return command(state, **arguments)

    for name in ("revoke", "terminate", "revoke_by_stamped_headers"):
        Panel.data[name] = partial(report, Panel.data[name])


def has_stamp(options: dict[str, Any], stamps: dict[str, Any]) -> bool:
    """Whether a task with those options has any of the stamps."""
    names = stamps.keys() & (options.get("stamped_headers") or ())
    return any(each in maybe_list(stamps[name]) for name in names for each in maybe_list(options.get(name)) or ())


def check_arguments(task: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises the TypeError that `apply_async` would."""
    if task.typing and hasattr(task, "__header__"):
        task.__header__(*args, **kwargs)
