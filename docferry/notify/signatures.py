"""Resolves an application's Celery signature in the application, so that a worker can send it without its code."""

from typing import Any

from celery import Celery
from celery.canvas import Signature
from celery.exceptions import QueueNotFound
from kombu import Exchange
from kombu.common import Broadcast
from kombu.utils import json

from docferry.errors import InvalidRequest
from docferry.notify import brokers, stays_in_process
from docferry.notify.celery_adapter import check_arguments, task_options

# Any other would have to be registered in the workers.
_SERIALIZERS = ("json", "pickle", "yaml", "msgpack")
_SETTINGS = (
    "task_protocol",
    "task_serializer",
    "task_compression",
    "task_default_delivery_mode",
    "task_default_exchange",
    "task_default_routing_key",
)


def pack(signature: Any) -> dict[str, Any]:
    """A job's `callbacks` and `credentials`. Equal signatures give equal text, whatever the broker's password."""
    if not isinstance(signature, Signature) or signature.subtask_type:
        raise _refusal("must be the signature of one Celery task, such as my_task.s(). Use .set(link=...) for more")
    app = signature.app
    callback = {
        "task": signature.task,
        "args": signature.args,
        "kwargs": signature.kwargs,
        "immutable": signature.immutable,
        "settings": {name: app.conf[name] for name in _SETTINGS},
        **_routing(signature),
    }
    if (callback["options"].get("serializer") or app.conf.task_serializer) not in _SERIALIZERS:
        raise _refusal(f"must use one of Celery's own serializers: {', '.join(_SERIALIZERS)}")
    complaint = "has arguments or options that can't be written as JSON"
    if stays_in_process(signature):
        # A test should fail where the real thing would.
        _as_json(callback, complaint)
        return {}
    connection = _connection(app)
    credentials = _as_json(connection, "belongs to an app whose broker options can't be written as JSON")
    # The ledger looks for the broker at the end of the text.
    callback["broker"] = brokers.name_of(connection)
    text = _as_json(callback, complaint)
    return {"callbacks": [text], "credentials": {callback["broker"]: credentials}}


def _routing(signature: Any) -> dict[str, Any]:
    """What `apply_async` would work out: the task's own options, then the signature's, then the app's routes."""
    app, options = signature.app, dict(signature.options)
    args = tuple(signature.args) if signature.immutable else ("", *signature.args)
    if task := app.tasks.get(signature.task):
        try:
            check_arguments(task, args, signature.kwargs)
        except TypeError as error:
            raise _refusal(f"can't be called: {error}. It gets the job's id first, unless made with .si()") from None
        options = task_options(task) | options
    try:
        options = app.amqp.router.route(options, signature.task, args, signature.kwargs, task)
    except QueueNotFound:
        raise _refusal("names a queue that its app's task_queues doesn't have") from None
    queue = options.pop("queue", None) or (None if options.get("exchange") else app.amqp.default_queue)
    if isinstance(exchange := options.get("exchange"), Exchange):
        options["exchange"] = exchange.name
    if isinstance(queue, Broadcast):
        options["declare"] = []
    options = {name: value for name, value in options.items() if value is not None}
    return {"queue": queue and queue.as_dict(recurse=True), "options": options}


def _connection(app: Celery) -> dict[str, Any]:
    broker = brokers.connection_of(app)
    if not (broker.get("transport") or broker.get("hostname")):
        raise _refusal("belongs to a Celery app with no broker")
    return broker


def _as_json(value: Any, complaint: str) -> str:
    try:
        return str(json.dumps(value))
    except TypeError, ValueError, RecursionError:
        raise _refusal(complaint) from None


def _refusal(complaint: str) -> InvalidRequest:
    return InvalidRequest(f"on_done {complaint}.", field="on_done")
