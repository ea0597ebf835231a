"""Stand-ins for what a step works with: the vendor, the store and the output folders."""

import io
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path

from greenlet import getcurrent

from docferry.conversion import KeptResult, Proof, RemoteTask, TaskGone, Trouble
from docferry.errors import DocferryError, StorageUnavailable
from docferry.files.results.destination import Delivery
from docferry.files.results.folder import Finding
from docferry.files.results.launches import Launches
from docferry.files.store import StoreUnavailable
from docferry.sandbox.documents.markdown import write_markdown

FAILURE = {"code": "BAD_SCAN", "message": "Unreadable.", "retryable": False}


def stop(party=None):
    """Stops the worker until the test advances it. `party` is the stand-in that it is dealing with."""
    worker = getcurrent()
    worker.party = party
    worker.parent.switch()


def action(method):
    """The worker stops on both sides, so a fault can prevent the action or only lose its answer."""

    @wraps(method)
    def stopping(self, *arguments):
        stop(self)
        try:
            answer = method(self, *arguments)
        except TaskGone, Trouble, DocferryError:
            stop(self)
            raise
        stop(self)
        return answer

    return stopping


@dataclass
class Task:
    tag: tuple
    state: str = "created"
    uploaded: bool = False
    expired: bool = False


class Vendor:
    def __init__(self, slots):
        self.slots, self.tasks, self.charges = slots, {}, Counter()
        # The tasks that it offers to refund if they fail.
        self.refundable = set()

    def living(self, state=None):
        return {name: task for name, task in self.tasks.items() if not task.expired and state in (None, task.state)}

    def create(self, tag):
        self.tasks[name := f"task-{len(self.tasks)}"] = Task(tag)
        return name

    def task(self, name):
        if self.tasks[name].expired:
            raise TaskGone
        return self.tasks[name]

    def read(self, name):
        state = self.task(name).state
        if state != "failed":
            return RemoteTask(name, state)
        return RemoteTask(name, state, FAILURE, "available" if name in self.refundable else None)

    def launch(self, name):
        task = self.task(name)
        assert task.uploaded
        if task.state == "created":
            if len(self.living("running")) >= self.slots:
                raise Trouble(DocferryError("Full."), "slots", refused=True)
            task.state = "running"
            self.charges[task.tag] += 1
        return self.read(name)

    def survey(self):
        ranked = sorted(
            self.living().items(), key=lambda item: (item[1].tag[1], item[1].state != "created", item[1].uploaded)
        )
        return {task.tag[0]: (task.tag[1], self.read(name)) for name, task in ranked}


def tag_of(conversion):
    return conversion.id, conversion.generation


@cache
def result_of(conversion_id):
    file = io.BytesIO()
    write_markdown(file, [conversion_id])
    return file.getvalue()


class Provider:
    """One worker's requests to the vendor."""

    def __init__(self, vendor):
        self.vendor, self.launching = vendor, None

    @action
    def find(self, conversion):
        return next(
            (name for name, task in self.vendor.living("created").items() if task.tag == tag_of(conversion)), None
        )

    @action
    def create(self, job, conversion):
        return self.vendor.create(tag_of(conversion))

    @action
    def upload(self, job, conversion, read):
        self.vendor.task(conversion.remote_id).uploaded = True

    def launch(self, job, conversion, seconds_left):
        self.launching = tag_of(conversion)
        return self._launch(conversion.remote_id)

    @action
    def _launch(self, remote_id):
        return self.vendor.launch(remote_id)

    @action
    def read(self, remote_id):
        return self.vendor.read(remote_id)

    @action
    def download(self, remote_id, file):
        task = self.vendor.task(remote_id)
        assert task.state == "succeeded"
        file.write(result_of(task.tag[0]))
        return []

    @action
    def survey(self):
        return self.vendor.survey(), dict.fromkeys(self.vendor.living("running"), "name")


@contextmanager
def scratch_file():
    """A real file, because the download step checks the archive."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "download")


def proof_of(conversion, output=None):
    return Proof(conversion.generation, conversion.remote_id, conversion.paid_at or None, output)


class Store:
    id, location = "store", "/store"

    def __init__(self):
        self.kept, self.broken = {}, False

    def failure(self):
        return StoreUnavailable("The store is broken.")

    def _reach(self):
        if self.broken:
            raise self.failure()

    @action
    def results(self, account, conversion):
        self._reach()
        return [kept for kept in self.kept.values() if kept.conversion == conversion]

    def receiving(self, job):
        self._reach()
        return scratch_file()

    @action
    def keep(self, download, job, conversion):
        self._reach()
        kept = KeptResult(job.account, job.conversion, proof_of(conversion))
        self.kept[self.location_of(kept)] = kept
        return kept

    def location_of(self, kept):
        return f"{kept.conversion}/{kept.proof.generation}-{kept.proof.remote_id}"

    @action
    def copy(self, kept, path):
        self._reach()
        path.write_bytes(result_of(kept.conversion))

    def claim(self, kept, ledger_id):
        pass


class Folders:
    """Every output folder. A receipt outlives its result, and is found by any job with that folder and content."""

    def __init__(self):
        self.results, self.receipts, self.away = {}, {}, False


class Destination:
    """Also its output folder, which no other ledger uses."""

    def __init__(self, folders, store, job, conversion):
        self.folders, self.store, self.job, self.conversion = folders, store, job, conversion
        self.folder, self.location = self, f"{job.out}/{job.target}"

    def failure(self):
        return StorageUnavailable("The output folder is away.")

    def require_marker(self):
        if self.folders.away:
            raise self.failure()

    def _is_there(self):
        self.require_marker()
        return self.folders.results.get(self.location) == self.job.conversion

    @action
    def search(self, name, is_folder, wanted):
        receipt = self.folders.receipts.get((self.job.out, self.job.conversion))
        if self._is_there():
            return Finding("there", receipt, copy=name)
        copy = receipt.output.rpartition("/")[2] if receipt and receipt.output in self.folders.results else None
        return Finding("gone" if receipt else "free", receipt, copy=copy)

    def proof(self, finding):
        return finding.receipt

    def place_id(self, name):
        return name

    def launches(self, name, wanted):
        return Launches([], wanted)

    def is_outdated(self, finding):
        return False

    def check_before_paying(self, finding):
        pass

    @action
    def earlier_delivery(self):
        return Delivery(self.location, already_there=True) if self._is_there() else None

    def receiving(self):
        self.require_marker()
        return scratch_file()

    def deliver_copy(self, location, confirm_lease):
        return self.deliver(self._copy(location), confirm_lease)

    @action
    def _copy(self, location):
        if self.store.broken or location not in self.store.kept:
            raise StorageUnavailable("The store's copy can't be read.")

    def deliver(self, download, confirm_lease):
        confirm_lease()
        return self._publish()

    @action
    def _publish(self):
        self.require_marker()
        self.folders.results[self.location] = self.job.conversion
        self.folders.receipts[self.job.out, self.job.conversion] = proof_of(self.conversion, self.location)
        return Delivery(self.location)
