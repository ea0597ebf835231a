"""An imitation of what docling-serve 1.38.2 was seen to answer."""

import email.policy
import io
import zipfile
from uuid import uuid4

KEY = "docling-canary-key"


class Imitation:
    """A task stays `started` while `holding` is set. `submits` has the form of each request that made one."""

    def __init__(self):
        self.tasks, self.submits, self.holding = {}, [], False
        #: Called after a task is made. What it returns is sent in place of the answer.
        self.after_submit = lambda: None

    def restart(self):
        self.tasks = {}

    def answer(self, request):
        if request.headers["X-Api-Key"] != KEY:
            return 401, {"detail": "Unauthorized"}
        route, _, task_id = request.path.rpartition("/")
        if request.path == "/v1/convert/file/async":
            return self._submit(request)
        if not (file := self.tasks.get(task_id)):
            return 404, {"detail": "Task not found."}
        status = "started" if self.holding else "failure" if b"unreadable" in file.get_content() else "success"
        if route == "/v1/status/poll":
            return 200, _task(task_id, status)
        if status != "success":
            return 404, {"detail": "Task result not found. Please wait for a completion status."}
        with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
            archive.mkdir("artifacts")
            archive.writestr(file.get_filename().replace(".pdf", ".md"), "![Image](artifacts/image.png)")
            archive.writestr("artifacts/image.png", file.get_content())
        return 200, result.getvalue()

    def _submit(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
        form = {part.get_param("name", header="Content-Disposition"): part for part in parts}
        self.tasks[task_id := str(uuid4())] = form.pop("files")
        self.submits.append({name: part.get_content() for name, part in form.items()})
        return self.after_submit() or (200, _task(task_id, "pending"))


def _task(task_id, status):
    error = "Internal processing error." if status == "failure" else None
    return {"task_id": task_id, "task_type": "convert", "task_status": status, "error_message": error}
