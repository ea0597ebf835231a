"""A client of the sandbox's control API."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection
from typing import Any, Literal
from urllib.parse import urlsplit

from docferry.sandbox.faults import Fault, FaultKind
from docferry.sandbox.reports import LoggedRequest, RefabricJob, Stats, TaskReport


class Remote:
    """Controls the sandbox that serves `base_url`, whoever started it. Safe across threads."""

    def __init__(self, base_url: str) -> None:
        self.base_url = base_url

    def configure(self, **options: Any) -> None:
        """Change options while the server runs."""
        self._ask("configure", changes=options)

    def reset(self, **options: Any) -> None:
        """Forget everything, drop the requests that are under way, and go on as a new sandbox with these options."""
        self._ask("reset", options=options)

    def stats(self) -> Stats:
        return Stats(**self._ask("stats"))

    def requests(self, operation: str | None = None) -> list[LoggedRequest]:
        """The last 50,000 requests, oldest first, including those not yet answered."""
        return [LoggedRequest(**entry) for entry in self._ask("requests", operation=operation)]

    def tasks(self) -> list[TaskReport]:
        """Every user's tasks, oldest first, including the expired."""
        return [TaskReport(**task) for task in self._ask("tasks")]

    def inject(
        self, operation: str, fault: FaultKind, times: int | None = 1, match: str | None = None, **details: Any
    ) -> None:
        """Strike the next `times` requests (None: all) whose task has `match` in its `input_filename`."""
        wanted = Fault(operation=operation, kind=fault, times=times, match=match, **details)
        self._ask("inject", fault=wanted.model_dump())

    def clear_faults(self) -> None:
        """Forget injected faults and chosen results. Requests that are already blocked stay so."""
        self._ask("clear_faults")

    def gated(self) -> list[LoggedRequest]:
        """The requests that a gate or a stall is blocking."""
        return [LoggedRequest(**entry) for entry in self._ask("gated")]

    def open_gates(self) -> None:
        """Let the blocked requests go on. A gate with `times` left still blocks later ones."""
        self._ask("open_gates")

    def finish(self, uuid: str | None = None) -> None:
        """End one running task, or all, held or not. Returns once they have ended."""
        self._ask("finish", uuid=uuid)

    def fail(
        self,
        uuid: str,
        code: str = "SANDBOX_FAILURE",
        message: str = "The sandbox was told to fail this task.",
        refund: Literal["available", "not_required"] | None = "available",
    ) -> None:
        self._ask("fail", uuid=uuid, code=code, message=message, refund=refund)

    def cancel(self, uuid: str) -> None:
        self._ask("cancel", uuid=uuid)

    def expire(self, uuid: str) -> None:
        """Make a task answer 404 and leave the lists. A running one is finished first."""
        self._ask("expire", uuid=uuid)

    def expire_links(self) -> None:
        """Void every link given out so far."""
        self._ask("expire_links")

    def occupy(self, n: int = 1) -> list[str]:
        """Start another program's tasks, for the first key's user. They run until `finish`."""
        return list(self._ask("occupy", count=n))

    def add_finished(self, n: int) -> None:
        """Lengthen the finished list with another program's old tasks, for the first key's user."""
        self._ask("add_finished", count=n)

    def set_status(self, uuid: str, status: str | None) -> None:
        """Show this status in the task's record, or with None its own again. It stays in the list that it is in."""
        self._ask("set_status", uuid=uuid, status=status)

    def set_result(self, content: bytes, match: str | None = None) -> None:
        """Serve `content` as the result of the tasks that have `match` in their `input_filename`."""
        self._ask("set_result", content=base64.b64encode(content).decode(), match=match)

    def refabric_jobs(self) -> list[RefabricJob]:
        """The Refabric stand-in's jobs, oldest first, each with what it holds and what it was charged."""
        return [RefabricJob(**job) for job in self._ask("refabric_jobs")]

    def refabric_finish(self, job_id: str, cancel: bool = False, delivered: int = 0) -> None:
        """End one of them now, held or not. With `cancel`, it keeps and is charged for `delivered` outputs."""
        self._ask("refabric_finish", job_id=job_id, cancel=cancel, delivered=delivered)

    def _ask(self, command: str, **arguments: Any) -> Any:
        with closing(HTTPConnection(urlsplit(self.base_url).netloc, timeout=120)) as connection:
            connection.request(
                "POST", f"/_sandbox/{command}", json.dumps(arguments).encode(), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            answer = response.read().decode()
        if response.status != 200:
            raise ValueError(f"The sandbox refused {command}: {answer}")
        return json.loads(answer)
