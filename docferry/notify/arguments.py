"""Carries a callback's arguments unchanged through the ledger, which holds JSON, to an app with another serializer."""

import base64
import pickle
from dataclasses import dataclass
from typing import Any

from celery.canvas import Signature
from kombu.utils import json

from docferry.errors import InvalidRequest

# The options that hold other tasks, which travel in the message's body.
WORKFLOW = ("chain", "chord", "link", "link_error")
_PICKLE = "docferry_pickle"
# An argument's own dictionary with such a key must not be taken for a value that was encoded here or by kombu.
_MARKS = (_PICKLE, "__type__")


@dataclass(frozen=True, slots=True)
class _Pickled:
    """Pickles as the value that it holds, so only the application ever loads that."""

    data: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.data,)


def to_stored(signature: Any) -> Any:
    """The signature, with only values that JSON keeps as its serializer would. The refusal names the task at fault."""
    if not isinstance(signature, Signature) or signature.subtask_type:
        return signature
    default = getattr(signature.app.tasks.get(signature["task"]), "serializer", signature.app.conf.task_serializer)
    serializer = signature.options.get("serializer") or default

    def store(value: Any, task: str) -> Any:
        if type(value) is list or (type(value) is tuple and serializer != "pickle"):
            return [store(each, task) for each in value]
        if type(value) is dict or isinstance(value, Signature):
            task = value.get("task", task) if "subtask_type" in value else task
            if serializer == "json" or all(type(name) is str and name not in _MARKS for name in value):
                return {name: store(each, task) for name, each in value.items()}
        elif value is None or type(value) in (str, int, float, bool):
            return value
        if serializer == "pickle":
            return {_PICKLE: base64.b64encode(pickle.dumps(value)).decode()}
        if type(value) is dict or not _is_json(value):
            message = f"The task {task} has an argument that can't be written as JSON, of type {type(value).__name__}."
            raise InvalidRequest(message, field="on_done")
        return value

    workflow = {name: signature.options[name] for name in WORKFLOW if name in signature.options}
    args, kwargs, workflow = store([list(signature.args), signature.kwargs, workflow], signature["task"])
    stored = dict(signature, args=args, kwargs=kwargs, options=signature.options | workflow)
    return Signature.from_dict(stored, app=signature.app)


def from_stored(value: Any) -> Any:
    def revive(stored: dict[str, Any]) -> Any:
        return _Pickled(base64.b64decode(stored[_PICKLE])) if _PICKLE in stored else json.object_hook(stored)

    return json.loads(json.dumps(value), object_hook=revive)


def _is_json(value: Any) -> bool:
    try:
        return bool(json.dumps(value))
    except TypeError, ValueError:
        return False
